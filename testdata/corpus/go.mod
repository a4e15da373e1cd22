// This file keeps the corpus out of the module's download.
module github.com/genaivalidator/genaivalidatorprocessor/testdata/corpus

go 1.27.0
