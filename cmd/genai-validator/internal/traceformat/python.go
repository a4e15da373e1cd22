package traceformat

import (
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// maxPythonDepth bounds the recursion of a pythonConverter.
const maxPythonDepth = 200

// appendPythonLiteral appends as JSON a list or a dict in the syntax of Python's repr, with the values of NumPy and pandas.
func appendPythonLiteral(target []byte, text string) ([]byte, bool) {
	if !strings.HasPrefix(text, "[") && !strings.HasPrefix(text, "{") {
		return nil, false
	}
	c := pythonConverter{rest: text, json: target}
	ok := c.convertValue(0)
	return c.json, ok && strings.TrimSpace(c.rest) == ""
}

// A pythonConverter consumes rest and appends to json. Its methods report whether the syntax is valid.
type pythonConverter struct {
	rest string
	json []byte
	// text is the buffer for an unescaped string.
	text []byte
}

// consume skips white space, and then token if it is next.
func (c *pythonConverter) consume(token string) (found bool) {
	c.rest, found = strings.CutPrefix(strings.TrimLeft(c.rest, " \t\r\n"), token)
	return found
}

// readWord consumes a name or a number.
func (c *pythonConverter) readWord() string {
	c.rest = strings.TrimLeft(c.rest, " ")
	end := strings.IndexAny(c.rest, " \t\r\n,:=()[]{}'\"")
	if end < 0 {
		end = len(c.rest)
	}
	word := c.rest[:end]
	c.rest = c.rest[end:]
	return word
}

var pythonConstants = map[string]string{
	"True": "true", "False": "false", "np.True_": "true", "np.False_": "false",
	"None": "null", "NaT": "null", "<NA>": "null", "nan": `"NaN"`, "inf": `"Infinity"`, "-inf": `"-Infinity"`,
}

// pythonNumberPattern allows NumPy's "1." for a float.
var pythonNumberPattern = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.|(\.\d+)?(e[+-]?\d+)?)$`)

func (c *pythonConverter) convertValue(depth int) bool {
	switch {
	case depth > maxPythonDepth:
		return false
	case c.consume("{"):
		return c.convertItems("{", "}", func() bool { return c.convertMember(depth + 1) })
	case c.consume("["):
		return c.convertItems("[", "]", func() bool { return c.convertValue(depth + 1) })
	case c.consume("("):
		return c.convertItems("[", ")", func() bool { return c.convertValue(depth + 1) })
	case c.consume("'"):
		return c.convertString('\'')
	case c.consume(`"`):
		return c.convertString('"')
	}
	word := c.readWord()
	switch constant, isConstant := pythonConstants[word]; {
	case isConstant:
		c.json = append(c.json, constant...)
	case pythonNumberPattern.MatchString(word):
		c.json = append(c.json, strings.TrimSuffix(word, ".")...)
	case word == "datetime.datetime":
		return c.consume("(") && c.convertDatetime()
	case word == "array", word == "list", word == "Timestamp", strings.HasPrefix(word, "np."):
		// The first argument is the value.
		return c.consume("(") && c.convertValue(depth+1) && c.skipArguments()
	default:
		return false
	}
	return true
}

// convertItems converts the items before closing. NumPy writes no commas between them.
func (c *pythonConverter) convertItems(opening, closing string, convertItem func() bool) bool {
	c.json = append(c.json, opening...)
	for index := 0; !c.consume(closing); index++ {
		if index > 0 {
			c.json = append(c.json, ',')
		}
		if !convertItem() {
			return false
		}
		c.consume(",")
	}
	c.json = append(c.json, strings.Replace(closing, ")", "]", 1)...)
	return true
}

func (c *pythonConverter) convertMember(depth int) bool {
	start := len(c.json)
	if !c.convertValue(depth) || !c.consume(":") {
		return false
	}
	switch key := c.json[start:]; key[0] {
	case '"':
	case '[', '{':
		return false
	default:
		c.json = appendQuoted(c.json[:start], string(key))
	}
	c.json = append(c.json, ':')
	return c.convertValue(depth)
}

func (c *pythonConverter) convertString(quote byte) bool {
	c.text = c.text[:0]
	for stops := string([]byte{quote, '\\'}); ; {
		end := strings.IndexAny(c.rest, stops)
		if end < 0 {
			return false
		}
		c.text = append(c.text, c.rest[:end]...)
		if c.rest[end] == quote {
			c.rest = c.rest[end+1:]
			c.json = appendQuoted(c.json, string(c.text))
			return true
		}
		// Python's escapes are Go's, but "\xe9" is a code point, and a surrogate is allowed.
		r, _, rest, err := strconv.UnquoteChar(c.rest[end:], quote)
		if err != nil {
			r, rest = utf8.RuneError, c.rest[end+1:]
		}
		c.text = utf8.AppendRune(c.text, r)
		c.rest = rest
	}
}

// convertDatetime converts the arguments of a datetime, which Phoenix creates in UTC.
func (c *pythonConverter) convertDatetime() bool {
	var parts [7]int
	for index := range parts {
		c.consume(",")
		// The seconds and the microseconds may be omitted, and are then zero.
		parts[index], _ = strconv.Atoi(c.readWord())
	}
	instant := time.Date(parts[0], time.Month(parts[1]), parts[2], parts[3], parts[4], parts[5], parts[6]*1000, time.UTC)
	c.json = appendQuoted(c.json, instant.Format(time.RFC3339Nano))
	return c.skipArguments()
}

// skipArguments consumes the rest of a call, such as ", dtype=object)".
func (c *pythonConverter) skipArguments() bool {
	for depth := 1; depth > 0; {
		index := strings.IndexAny(c.rest, "()")
		if index < 0 {
			return false
		}
		if c.rest[index] == '(' {
			depth++
		} else {
			depth--
		}
		c.rest = c.rest[index+1:]
	}
	return true
}
