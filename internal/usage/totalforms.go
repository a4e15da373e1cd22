package usage

import "github.com/genaivalidator/genaivalidatorprocessor/internal/genai"

// An omission is what a total's input or output leaves out of the sum of its calls.
type omission uint8

const (
	omitsNothing omission = iota
	// omitsDetails is for the cache reads and writes of an input, and for the reasoning tokens of an output.
	omitsDetails
	omitsCacheReads

	omissionCount
)

// apply returns the input or the output that calls adds to a total with o.
func (o omission) apply(calls *genai.Usage, kind genai.Count) int64 {
	switch {
	case o == omitsDetails:
		return calls[kind] - calls.DetailTokens(kind)
	case o == omitsCacheReads && kind == genai.Input:
		return calls[kind] - calls[genai.CacheRead]
	}
	return calls[kind]
}

// findOmission returns the first omission with which the input or the output of sum is total.
func findOmission(sum *genai.Usage, kind genai.Count, total int64) (_ omission, found bool) {
	for o := range omissionCount {
		if o.apply(sum, kind) == total {
			return o, true
		}
	}
	return omitsNothing, false
}

// A totalForm has the omissions of a total.
type totalForm struct{ input, output omission }

// apply returns what calls adds to a total of form f.
func (f totalForm) apply(calls *genai.Usage) Counts {
	return Counts{f.input.apply(calls, genai.Input), f.output.apply(calls, genai.Output)}
}

// findTotalForm returns the form in which sum is total.
func findTotalForm(sum *genai.Usage, total Counts) (_ totalForm, found bool) {
	input, hasInput := findOmission(sum, genai.Input, total[genai.Input])
	output, hasOutput := findOmission(sum, genai.Output, total[genai.Output])
	return totalForm{input, output}, hasInput && hasOutput
}
