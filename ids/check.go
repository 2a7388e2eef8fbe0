package ids

import "strings"

// alphabet is the digits of a base, from the lowest to the highest.
type alphabet string

const (
	decimal alphabet = "0123456789"
	// base32 is Douglas Crockford's, which leaves out I, L, O and U.
	base32 alphabet = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
	base62 alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// value returns the value of the digit c, or -1 if c is none.
func (a alphabet) value(c byte) int { return strings.IndexByte(string(a), c) }

// canonical returns the digit that a reader means by c. Only base 32 has other spellings.
func (a alphabet) canonical(c byte) byte {
	if a != base32 {
		return c
	}
	if 'a' <= c && c <= 'z' {
		c -= 'a' - 'A'
	}
	switch c {
	case 'I', 'L':
		return '1'
	case 'O':
		return '0'
	}
	return c
}

// check returns the check character of text, which is one of a's digits. Issued IDs depend on
// every detail of it, so it may never change.
func (a alphabet) check(text []byte) byte {
	if a == decimal {
		return damm(text)
	}
	return a.luhn(text)
}

// dammTable is the quasigroup of order 10 that is published with H. Michael Damm's algorithm.
var dammTable = [10][10]byte{
	{0, 3, 1, 7, 5, 9, 8, 6, 4, 2},
	{7, 0, 9, 2, 1, 5, 4, 8, 6, 3},
	{4, 2, 0, 6, 8, 7, 1, 3, 5, 9},
	{1, 7, 5, 0, 9, 8, 3, 4, 2, 6},
	{6, 1, 2, 3, 0, 4, 5, 9, 7, 8},
	{3, 6, 7, 4, 2, 0, 9, 5, 8, 1},
	{5, 8, 6, 9, 7, 2, 0, 1, 3, 4},
	{8, 9, 4, 5, 3, 6, 2, 0, 1, 7},
	{9, 4, 3, 8, 6, 1, 7, 2, 0, 5},
	{2, 5, 8, 1, 4, 3, 6, 7, 9, 0},
}

// damm returns Damm's check digit over the digits of text. It catches every wrong digit, and
// every swap of two neighbours.
func damm(text []byte) byte {
	var interim byte
	for _, c := range text {
		if '0' <= c && c <= '9' {
			interim = dammTable[interim][c-'0']
		}
	}
	return '0' + interim
}

// luhn returns the check character of Luhn mod N, where N is the size of a. It catches every wrong
// digit, and every swap of two neighbours except a's first and last digits.
//
// A byte outside the alphabet is skipped, since it is a literal that parsing checks. In base 62 it
// may belong to a scope, so there it counts as its value modulo 62.
func (a alphabet) luhn(text []byte) byte {
	n, sum, factor := len(a), 0, 2
	for i := len(text) - 1; i >= 0; i-- {
		v := a.value(text[i])
		if v < 0 && a != base62 {
			continue
		} else if v < 0 {
			v = int(text[i]) % n
		}
		if v *= factor; v >= n {
			v -= n - 1 // the sum of its two digits
		}
		sum, factor = sum+v, 3-factor
	}
	return a[(n-sum%n)%n]
}
