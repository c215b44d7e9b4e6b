package task

// Tokens estimates from above what text costs. Tokenizers pack only
// ordinary words and runs of spaces well. Digits, signs, capitals and other
// scripts can cost a token a byte, and so count as that.
func Tokens[T ~string | ~[]byte](text T) int64 {
	const longestWord = 12
	var n, letters, spaces int64
	for i := range len(text) {
		switch c := text[i]; {
		case c >= 'a' && c <= 'z':
			if letters%5 == 0 || letters%5 == 3 || letters >= longestWord {
				n++
			}
			letters, spaces = letters+1, 0
		case c == ' ':
			joinsWord := i+1 < len(text) && text[i+1]|0x20 >= 'a' && text[i+1]|0x20 <= 'z'
			if !joinsWord && spaces%4 == 0 {
				n++
			}
			letters, spaces = 0, spaces+1
		default:
			n, letters, spaces = n+1, 0, 0
		}
	}
	return n
}
