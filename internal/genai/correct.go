package genai

// readCounts sets the counts of s, corrected as far as the span confirms its token convention.
func (a *parsedAttributes) readCounts(s *SpanMetadata) {
	s.Usage = a.getUsage()
	total := a.total.value
	if !s.Usage.HasTokens() && s.Role == Model {
		if r := parseUsageObject(a.providerResponse.findTopLevelUsage()); r.usage.HasTokens() {
			s.Usage, total = r.usage, max(total, r.total)
		} else if s.HasAny(Embedding) && total > 0 {
			s.Usage[Input] = total
		}
	}
	a.correctCounts(s, total)
	s.compareTotal(total)
}

func (a *parsedAttributes) correctCounts(s *SpanMetadata, total int64) {
	if a.modalities.hasAny {
		s.correctByModalities(&a.modalities, total)
	}
	switch {
	case s.Usage == Usage{}:
	case a.cacheExclusivePriority != 0 && a.cacheExclusivePriority == a.usage[Input].priority:
		s.addExcludedTokens(directions[Input], s.Usage.DetailTokens(Input))
	default:
		corrected := s.correctByTotal(total)
		if corrected {
			break
		}
		// Some libraries record cache reads alone, and leave the writes in the response.
		cacheKnown := s.Usage[CacheWrite] > 0 && s.Usage.DetailTokens(Input) > s.Usage[Input]
		if s.Role == Model && s.Usage.HasTokens() && !cacheKnown {
			if object := a.providerResponse.findUsage(total > s.Usage[Input]+s.Usage[Output]); object != "" {
				r := parseUsageObject(object)
				s.correctByResponse(&r)
				s.correctByTotal(total)
			}
		}
		s.correctByDetails()
	}
	if s.Role == Model && a.providerResponse != (providerResponse{}) {
		if object := a.providerResponse.findCompactionUsage(); object != "" {
			s.correctByCompaction(object)
		}
	}
}

// addExcludedTokens adds tokens that a count was reported without. That confirms the convention
// for other calls only if tokens are all of the count's details, and the count was reported.
func (s *SpanMetadata) addExcludedTokens(direction direction, tokens int64) {
	if tokens == 0 {
		return
	}
	if s.Usage[direction.count] > 0 && tokens == s.Usage.DetailTokens(direction.count) {
		s.Convention |= direction.excludesDetails
	}
	s.Correct(direction.count, tokens)
	s.Convention |= direction.final
}

// correctByTotal corrects the counts if exactly one correction makes them add up to total.
func (s *SpanMetadata) correctByTotal(total int64) bool {
	u := &s.Usage
	difference := total - u[Input] - u[Output]
	if difference <= 0 || !u.HasTokens() {
		return false
	}
	var found Correction
	for _, cache := range [...]int64{0, u.DetailTokens(Input), u[CacheRead], u[CacheWrite]} {
		for _, reasoning := range [...]int64{0, u[Reasoning]} {
			candidate := Correction{Input: cache, Output: reasoning}
			if cache+reasoning != difference || !s.allowsCorrection(candidate) {
				continue
			}
			if found != (Correction{}) && found != candidate {
				return false
			}
			found = candidate
		}
	}
	if found == (Correction{}) {
		return false
	}
	for _, direction := range directions {
		s.addExcludedTokens(direction, found[direction.count])
	}
	s.Convention |= bothFinal
	return true
}

// allowsCorrection reports whether c changes no final count, and leaves no count below its details.
func (s *SpanMetadata) allowsCorrection(c Correction) bool {
	for _, direction := range directions {
		if (c[direction.count] > 0 && s.Convention&direction.final != 0) || s.Usage.DetailTokens(direction.count) > s.Usage[direction.count]+c[direction.count] {
			return false
		}
	}
	return true
}

// correctByDetails adds to each count the details that are too large to be included in it.
func (s *SpanMetadata) correctByDetails() {
	if !s.Usage.HasTokens() {
		return
	}
	for _, direction := range directions {
		if details := s.Usage.DetailTokens(direction.count); details > s.Usage[direction.count] {
			s.addExcludedTokens(direction, details)
		}
	}
}

// correctByResponse compares the counts with the provider's. A count outside the
// provider's range is left unchanged: the response may be a stream's first chunk.
func (s *SpanMetadata) correctByResponse(r *usageObject) {
	billed := r.getBilledUsage()
	for _, direction := range directions {
		reported, raw := s.Usage[direction.count], r.usage[direction.count]
		if raw > 0 && (reported < raw || reported > billed[direction.count]) {
			continue
		}
		for count := CacheRead; count <= Reasoning; count++ {
			if (count == Reasoning) == (direction.count == Output) {
				s.Usage[count] = max(s.Usage[count], r.usage[count])
			}
		}
		if raw > 0 && billed[direction.count] > raw {
			s.addExcludedTokens(direction, billed[direction.count]-reported)
			s.Convention |= direction.final
		}
	}
}

// compareTotal records the difference between the span's own total and its counts. A
// library that omits the details from a count often omits them from the total too.
func (s *SpanMetadata) compareTotal(total int64) {
	if total == 0 {
		return
	}
	reported := s.ReportedUsage()
	switch least, most := reported[Input]+reported[Output], s.Usage[Input]+s.Usage[Output]; {
	case total == least:
		s.Convention |= totalMatchesReported
	case total < least:
		s.Excess = total - least
	case total > most:
		s.Excess = total - most
	}
}
