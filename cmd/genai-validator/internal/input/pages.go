package input

import (
	"encoding/json/jsontext"

	"github.com/tidwall/gjson"

	"github.com/genaivalidator/genaivalidatorprocessor/cmd/genai-validator/internal/traceformat"
)

// The paginated APIs are identified by the key of their cursor.
const (
	langfuseAPI   = "meta.cursor"
	cloudWatchAPI = "nextToken"
)

// cursorKeys maps a normalized key to the API that has its cursor there: Phoenix's, CloudWatch's or MLflow's.
var cursorKeys = map[string]string{"nextcursor": "next_cursor", "nexttoken": cloudWatchAPI, "nextpagetoken": "next_page_token"}

// A page is one response of a paginated API. It has a cursor or a number.
type page struct {
	api  string
	line int
	// hasNext is set by a cursor.
	hasNext bool
	// number counts from 1 to pageCount. itemCount is the number of items on all pages.
	number, pageCount, itemCount int64
}

func newPageChunk(p *page) chunk {
	return chunk{page: p, decode: func() (traceformat.Batch, error) { return traceformat.Batch{}, nil }}
}

// parsePage returns the page that a member of a response describes, or nil.
func parsePage(normalizedKey string, value jsontext.Value, line int) *page {
	member := gjson.ParseBytes(value)
	if api, isCursor := cursorKeys[normalizedKey]; isCursor {
		return &page{api: api, line: line, hasNext: member.String() != ""}
	}
	if !member.IsObject() {
		return nil
	}
	p := &page{api: langfuseAPI, line: line, number: 1}
	for key, field := range member.ForEach {
		switch traceformat.NormalizeKey(key.Str) {
		case "cursor":
			p.hasNext = field.String() != ""
		case "page":
			p.number = field.Int()
		case "totalpages":
			p.pageCount = field.Int()
		case "totalitems":
			p.itemCount = field.Int()
		}
	}
	return p
}

// A pageTracker finds the paginated exports of which the input lacks a page. Pages may come in any order.
// The zero value is empty.
type pageTracker struct {
	exports []*export
	byKey   map[exportKey]*export
}

// An exportKey groups the pages that may belong to one export. No page names its export.
type exportKey struct {
	api       string
	pageCount int64
}

type export struct {
	exportKey
	// file and line locate the first page.
	file File
	line int
	// hasCursor is set by a page with a cursor, and hasLastPage by one without. A page does not have the
	// cursor that led to it, so a gap before the last page can't be detected.
	hasCursor, hasLastPage bool
	// itemCounts has the distinct item counts for each page number. They distinguish exports with equal page counts.
	itemCounts map[int64]map[int64]bool
}

func (t *pageTracker) add(file File, p *page) {
	key := exportKey{p.api, p.pageCount}
	e := t.byKey[key]
	if e == nil {
		if t.byKey == nil {
			t.byKey = map[exportKey]*export{}
		}
		e = &export{exportKey: key, file: file, line: p.line, itemCounts: map[int64]map[int64]bool{}}
		t.byKey[key] = e
		t.exports = append(t.exports, e)
	}
	e.hasCursor = e.hasCursor || p.hasNext
	e.hasLastPage = e.hasLastPage || !p.hasNext
	if p.number < 1 || p.number > p.pageCount {
		return
	}
	if e.itemCounts[p.number] == nil {
		e.itemCounts[p.number] = map[int64]bool{}
	}
	e.itemCounts[p.number][p.itemCount] = true
}

// findMissingPage returns the lowest page number that fewer exports have than another, or zero.
func (e *export) findMissingPage() int64 {
	exportCount := 1
	for _, counts := range e.itemCounts {
		exportCount = max(exportCount, len(counts))
	}
	for number := int64(1); number <= e.pageCount; number++ {
		if len(e.itemCounts[number]) < exportCount {
			return number
		}
	}
	return 0
}

func (t *pageTracker) listNotices() (notices []error) {
	const consequence = "spans may be missing, which can cause false findings and low token counts. Add the other pages"
	for _, e := range t.exports {
		var notice error
		switch missing := e.findMissingPage(); {
		case missing > 0:
			notice = parseErrorf(kindNotice, e.line, "this export is paginated, and the input lacks page %d of %d; %s", missing, e.pageCount, consequence)
		case e.hasCursor && !e.hasLastPage:
			notice = parseErrorf(kindNotice, e.line, "this export is paginated (%s is set), and the input lacks its last page; %s", e.api, consequence)
		default:
			continue
		}
		notices = append(notices, e.file.wrapError(notice))
	}
	return notices
}
