package input

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// assertNotice requires that text gives exactly one notice with the expected part, or none if that is empty.
func assertNotice(t *testing.T, text, expected string) {
	t.Helper()
	_, notices, err := readText(text)
	require.NoError(t, err, text)
	if expected == "" {
		assert.Empty(t, notices, text)
	} else if assert.Len(t, notices, 1, text) {
		assert.Contains(t, notices[0], expected)
	}
}

func TestMissingPageGivesNotice(t *testing.T) {
	newPage := func(member string) string { return `{"data":[` + record + "]," + member + "}\n" }
	newNumberedPage := func(number, pageCount, itemCount int) string {
		return newPage(fmt.Sprintf(`"meta":{"page":%d,"totalPages":%d,"totalItems":%d}`, number, pageCount, itemCount))
	}
	events := `{"events":[{"message":` + strconv.Quote(record) + "}]"
	for _, c := range [][2]string{
		{newNumberedPage(1, 1, 1), ""},
		{newNumberedPage(2, 2, 3) + newNumberedPage(1, 2, 3) + newNumberedPage(1, 2, 3), ""},
		{newNumberedPage(1, 2, 3) + newNumberedPage(2, 2, 4), ""},
		{newNumberedPage(2, 2, 3), "standard input:1: this export is paginated, and the input lacks page 1 of 2"},
		{newNumberedPage(1, 3, 5) + newNumberedPage(3, 3, 5), "lacks page 2 of 3"},
		{newNumberedPage(1, 2, 3) + newNumberedPage(2, 2, 3) + newNumberedPage(1, 2, 4), "lacks page 2 of 2"},
		{newNumberedPage(1, 1<<30, 3), "lacks page 2 of"},
		{newPage(`"meta":{"cursor":"a"}`), "(meta.cursor is set)"},
		{newPage(`"meta":{"cursor":"a"}`) + `{"data":[],"meta":{}}`, ""},
		{newPage(`"next_cursor":"a"`) + newPage(`"meta":{}`), "(next_cursor is set)"},
		{newPage(`"next_cursor":null`) + newPage(`"next_cursor":"a"`), ""},
		{newPage(`"next_page_token":"a"`), "(next_page_token is set)"},
		{events + `,"nextToken":"a"}`, "(nextToken is set)"},
		{events + `,"NextToken":"a"}` + events + "}", ""},
		{`{"next_cursor":"a",` + record[1:], ""},
	} {
		assertNotice(t, c[0], c[1])
	}
}

func TestLangfuseExportWithoutOptionalFieldsGivesNotice(t *testing.T) {
	const metadata, usage = `,"metadata":{"scope.name":"lib"}`, `,"usageDetails":{"input":5}`
	newCall := func(trace, members string) string {
		return `{"id":"1","type":"GENERATION","startTime":"2027-01-01T00:00:00Z","traceId":"` + trace + `"` + members + "}\n"
	}
	for _, c := range [][2]string{
		{newCall("1", metadata+usage) + newCall("1", ""), ""},
		{newCall("1", metadata+`,"level":"ERROR"`), ""},
		{newCall("1", `,"metadata":{"attributes.gen_ai.operation.name":"chat","attributes.gen_ai.usage.input_tokens":"5"}`), ""},
		{newCall("1", metadata+usage) + newCall("2", usage), "standard input: Langfuse's export has no metadata for 1 of the 2 traces"},
		{newCall("1", usage+`,"metadata":"{}"`), "no metadata for 1 of the 1 traces"},
		{newCall("1", metadata), "no usage for 1 of the 1 traces"},
	} {
		assertNotice(t, c[0], c[1])
	}
}

func TestByteOrderMarkAfterSkippedTextStartsDocument(t *testing.T) {
	for _, skipped := range []string{"Done", record[:20]} {
		spans, notices, err := readText("\ufeff" + record + "\n" + skipped + "\n\ufeff" + record + "\n")
		require.NoError(t, err)
		assert.Len(t, spans, 2)
		assert.Len(t, notices, 1)
	}
}
