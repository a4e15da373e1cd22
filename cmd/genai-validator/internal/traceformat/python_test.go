package traceformat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var pythonLiterals = map[string]string{
	`{'a': [1, -2.5, 1e-05, True, None, nan], 3: ('b',)}`:          `{"a":[1,-2.5,1e-05,true,null,"NaN"],"3":["b"]}`,
	`["it's", 'a \'b\' "c"\n\\ \xe9\u2603\U0001f600 é']`:           `["it's","a 'b' \"c\"\n\\ é☃😀 é"]`,
	"[{'a': array([{'b': np.int64(1)}],\n dtype=object)}\n {} 1.]": `[{"a":[{"b":1}]},{},1]`,
	`[Timestamp('2027-01-02 09:17:33.5+0000', tz='UTC')]`:          `["2027-01-02 09:17:33.5+0000"]`,

	`[datetime.datetime(2027, 1, 2, 9, 17, 33, 500, tzinfo=datetime.timezone.utc)]`: `["2027-01-02T09:17:33.0005Z"]`,
	`[datetime.datetime(2027, 1, 2, 9, 17, tzinfo=tzutc())]`:                        `["2027-01-02T09:17:00Z"]`,
}

func TestPythonLiteralIsConvertedToJSON(t *testing.T) {
	for literal, expected := range pythonLiterals {
		actual, ok := appendPythonLiteral(nil, literal)
		require.True(t, ok, literal)
		assert.Equal(t, expected, string(actual))
	}
	for _, invalid := range []string{`[{'a': 'b`, `['a' ... 'z']`, `[INFO] up`, `[1] x`, `{'a'}`, `{[]: 1}`, `[<object>]`, `['\`, strings.Repeat("[", 1<<20)} {
		_, ok := appendPythonLiteral(nil, invalid)
		assert.False(t, ok, invalid[:min(len(invalid), 20)])
	}
}

func FuzzPythonLiteral(f *testing.F) {
	for literal := range pythonLiterals {
		f.Add(literal)
	}
	f.Fuzz(func(t *testing.T, literal string) {
		if converted, ok := appendPythonLiteral(nil, literal); ok {
			require.True(t, isJSON(string(converted)), string(converted))
		}
	})
}
