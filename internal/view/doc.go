// Package view holds the JSON forms that the command line and the HTTP routes
// share. Scripts depend on them: add fields, and never rename one.
//
// IDs and marks are strings, since JavaScript rounds numbers above 2^53.
package view
