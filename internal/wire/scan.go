package wire

// maxDepth is encoding/json's limit on nesting.
const maxDepth = 10000

// Valid reports whether data is one JSON value. It agrees with json.Valid, and is several times as fast.
func Valid(data []byte) bool { return validate(data, nil) }

// validate is Valid, and also shows visit the members of an outermost object, keys still quoted.
func validate(b []byte, visit func(key, value []byte)) bool {
	i := skipSpace(b, 0)
	if i < len(b) && b[i] == '{' {
		i = checkObject(b, i, 1, visit)
	} else {
		i = checkValue(b, i, 0)
	}
	return i >= 0 && skipSpace(b, i) == len(b)
}

// The check functions take the index of a value's first byte, and return the index after its last, or -1.

func checkValue(b []byte, i, depth int) int {
	if i >= len(b) {
		return -1
	}
	switch b[i] {
	case '"':
		return checkString(b, i)
	case '{':
		return checkObject(b, i, depth+1, nil)
	case '[':
		return checkArray(b, i, depth+1)
	case 't':
		return checkWord(b, i, "true")
	case 'f':
		return checkWord(b, i, "false")
	case 'n':
		return checkWord(b, i, "null")
	}
	return checkNumber(b, i)
}

func checkObject(b []byte, i, depth int, visit func(key, value []byte)) int {
	if depth > maxDepth {
		return -1
	}
	if i = skipSpace(b, i+1); at(b, i) == '}' {
		return i + 1
	}
	for at(b, i) == '"' {
		keyEnd := checkString(b, i)
		if keyEnd < 0 {
			return -1
		}
		colon := skipSpace(b, keyEnd)
		if at(b, colon) != ':' {
			return -1
		}
		start := skipSpace(b, colon+1)
		end := checkValue(b, start, depth)
		if end < 0 {
			return -1
		}
		if visit != nil {
			visit(b[i:keyEnd], b[start:end:end])
		}
		if i = skipSpace(b, end); at(b, i) == '}' {
			return i + 1
		} else if at(b, i) != ',' {
			return -1
		}
		i = skipSpace(b, i+1)
	}
	return -1
}

func checkArray(b []byte, i, depth int) int {
	if depth > maxDepth {
		return -1
	}
	if i = skipSpace(b, i+1); at(b, i) == ']' {
		return i + 1
	}
	for {
		if i = checkValue(b, i, depth); i < 0 {
			return -1
		}
		if i = skipSpace(b, i); at(b, i) == ']' {
			return i + 1
		} else if at(b, i) != ',' {
			return -1
		}
		i = skipSpace(b, i+1)
	}
}

func checkNumber(b []byte, i int) int {
	if b[i] == '-' {
		i++
	}
	if at(b, i) == '0' {
		i++
	} else if i = checkDigits(b, i); i < 0 {
		return -1
	}
	if at(b, i) == '.' {
		if i = checkDigits(b, i+1); i < 0 {
			return -1
		}
	}
	if at(b, i)|0x20 == 'e' {
		if i++; at(b, i) == '+' || at(b, i) == '-' {
			i++
		}
		return checkDigits(b, i)
	}
	return i
}

func checkDigits(b []byte, i int) int {
	if !isDigit(at(b, i)) {
		return -1
	}
	for isDigit(at(b, i)) {
		i++
	}
	return i
}

func checkWord(b []byte, i int, word string) int {
	if end := i + len(word); end <= len(b) && string(b[i:end]) == word {
		return end
	}
	return -1
}

// skipValue returns the index after the value at i, trusting it to be valid.
func skipValue(b []byte, i int) int {
	switch at(b, i) {
	case '"':
		return skipString(b, i)
	case '{', '[':
		for depth := 0; i < len(b); {
			switch b[i] {
			case '"':
				i = skipString(b, i)
				continue
			case '{', '[':
				depth++
			case '}', ']':
				if depth--; depth == 0 {
					return i + 1
				}
			}
			i++
		}
		return i
	}
	for i < len(b) && b[i] > ' ' && b[i] != ',' && b[i] != '}' && b[i] != ']' {
		i++
	}
	return i
}

func skipSpace(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\t' || b[i] == '\r') {
		i++
	}
	return i
}

// at is b[i], or 0 past the end.
func at(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

func isDigit(c byte) bool { return c-'0' < 10 }
