// Package fielddoc reads the doc comments of struct fields from this module's source, for the generated reference.
package fielddoc

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
)

const modulePath = "github.com/genaivalidator/genaivalidatorprocessor"

// Read returns the comments of the struct t as Markdown for a page in docs/, by field name. It omits comments
// that don't start with their field's name, and returns nil for a type of another module.
func Read(t reflect.Type) (map[string]string, error) {
	directory, isLocal := strings.CutPrefix(t.PkgPath(), modulePath)
	if !isLocal {
		return nil, nil
	}
	_, thisFile, _, _ := runtime.Caller(0)
	declaration, err := findStruct(filepath.Join(filepath.Dir(thisFile), "..", "..", directory), t.Name())
	if err != nil {
		return nil, err
	}
	descriptions := map[string]string{}
	for _, field := range declaration.Fields.List {
		for _, name := range field.Names {
			if text, hasName := strings.CutPrefix(field.Doc.Text(), name.Name+" "); hasName {
				descriptions[name.Name] = formatMarkdown(text)
			}
		}
	}
	return descriptions, nil
}

func findStruct(directory, name string) (*ast.StructType, error) {
	paths, err := filepath.Glob(filepath.Join(directory, "*.go"))
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for node := range ast.Preorder(file) {
			if spec, isType := node.(*ast.TypeSpec); isType && spec.Name.Name == name {
				return spec.Type.(*ast.StructType), nil
			}
		}
	}
	return nil, fmt.Errorf("type %s is not declared in %s", name, directory)
}

var (
	docsPath     = regexp.MustCompile(`docs/([\w-]+\.md)`)
	examplesPath = regexp.MustCompile(`examples/([\w-]+\.yaml)`)
	listIndent   = regexp.MustCompile(`(?m)^  `)
)

// formatMarkdown turns the text after a field's name into a sentence, and paths into links.
func formatMarkdown(text string) string {
	text = strings.TrimPrefix(strings.TrimSpace(text), "is ")
	text = strings.ToUpper(text[:1]) + text[1:]
	text = docsPath.ReplaceAllString(text, "[$1]($1)")
	text = examplesPath.ReplaceAllString(text, "[$1](../$0)")
	return listIndent.ReplaceAllString(text, "")
}
