// Command manual prints docs/rules.md.
package main

import (
	_ "embed"
	"log"
	"os"
	"text/template"

	"github.com/genaivalidator/genaivalidatorprocessor/internal/rule"
)

//go:embed rules.md.tmpl
var page string

func main() {
	if err := template.Must(template.New("rules").Parse(page)).Execute(os.Stdout, rule.Builtin().All()); err != nil {
		log.Fatal(err)
	}
}
