package text

// CommonPrefix returns the number of bytes with which both texts start.
func CommonPrefix[T string | []byte](a, b T) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// CommonSuffix returns the number of bytes with which both texts end.
func CommonSuffix[T string | []byte](a, b T) (n int) {
	for n < len(a) && n < len(b) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}
