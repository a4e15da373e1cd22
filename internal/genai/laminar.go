package genai

// laminar leaves model calls to OpenLLMetry, and puts a path on every span.
var laminar = dialect{
	namedBySpan: true,
	attributes: map[string]attributeReader{
		"lmnr.span.type": sharedKindReader(map[string]kind{"tool": toolKind, "llm": modelKind}),
		"lmnr.span.path": markFrameworkSpan,
	},
}
