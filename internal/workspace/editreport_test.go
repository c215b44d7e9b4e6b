package workspace

import "testing"

const sumSource = "package a\n\nfunc sum(a, b int) int {\n\ttotal := a + b\n\treturn total\n}\n\nfunc twice(a int) int {\n\treturn sum(a, a)\n}\n"

func TestAFailedEditShowsTheNearestText(t *testing.T) {
	p := newProject(t, files{"a.go": sumSource})
	for old, want := range map[string]string{
		"    total := a + b\n    return total":    "differs in white space on line 4:\n4\t\ttotal := a + b\n5\t\treturn total",
		"sum(a, b int) int {\n\ttotal := a - b\n": "differs on line 4:\n3\tfunc sum(a, b int) int {\n4\t\ttotal := a + b",
		"return sum(a,a)":                         "differs in white space on line 9:\n9\t\treturn sum(a, a)",
		"\treturn sum(a, a)\n}\nend\n":            "differs on line 10:",
		"4\t\ttotal := a + b\n5\t\treturn total":  "leave out the line numbers",
		"something else entirely":                 "nor does anything like it",
		"return":                                  "occurs 2 times in it (lines 5, 9)",
		" \n \n":                                  "does not occur",
	} {
		p.refuses("edit_file", args{"path": "a.go", "old_string": old, "new_string": "x"}, want)
	}
	p.holds(files{"a.go": sumSource})
}

func TestAFailedEditNamesBareCarriageReturns(t *testing.T) {
	p := newProject(t, files{"a": "one\rtwo\r"})
	p.refuses("edit_file", args{"path": "a", "old_string": "one\ntwo", "new_string": "1\n2"}, `write \r for each line end`)
	p.must("edit_file", args{"path": "a", "old_string": "one\rtwo", "new_string": "1\r2"})
	p.holds(files{"a": "1\r2\r"})
}

func TestAnEditShowsTheChangedLines(t *testing.T) {
	p := newProject(t, files{"a.go": sumSource, "crlf": "a\r\nb\r\nc\r\nd\r\n"})
	p.gives("edit_file", args{"path": "a.go", "old_string": "\treturn", "new_string": "\tlog()\n\treturn", "replace_all": true},
		"Edited a.go in 2 places. It now reads:\n4\t\ttotal := a + b\n5\t\tlog()\n6\t\treturn total\n7\t}\n"+
			"9\tfunc twice(a int) int {\n10\t\tlog()\n11\t\treturn sum(a, a)\n12\t}")
	p.gives("edit_file", args{"path": "crlf", "old_string": "b\n", "new_string": ""}, "Edited crlf. It now reads:\n1\ta\n2\tc\n3\td")
	p.ForScript = true
	p.gives("edit_file", args{"path": "crlf", "old_string": "c", "new_string": "e"}, "Edited crlf.")
	p.gives("read_file", args{"path": "crlf"}, "a\ne\nd\n")
}

func TestLineNumbersAreNotWrittenBack(t *testing.T) {
	p := newProject(t, files{"a": "one\ntwo\n", "table": "1\tx\n2\ty\n"})
	p.gives("read_file", args{"path": "a"}, "1\tone\n2\ttwo\n")
	p.refuses("write_file", args{"path": "a", "content": "1\tone\n2\tTWO\n"}, "line numbers")
	p.must("read_file", args{"path": "table"})
	p.must("write_file", args{"path": "table", "content": "1\tx\n2\tz\n"})
	p.must("write_file", args{"path": "new", "content": "1\tx\n2\tz\n"})
	p.holds(files{"a": "one\ntwo\n", "table": "1\tx\n2\tz\n"})
}
