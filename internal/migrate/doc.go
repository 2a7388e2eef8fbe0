// Package migrate moves counters between idraft and other ID services.
//
// # Reading a dump
//
// [Read] takes the counter table of Leaf, Tinyid, CosId or a home-made segment
// service, or Tinyid's token table, in the forms in which people export them. A
// counter that is read too low means duplicate IDs. So where a table may hold either the
// last reserved ID or the first free one, Read takes the higher reading and warns of it.
// It returns every data row of the file, or an error and nothing. It works in four steps:
//
//  1. text.go turns the bytes into text.
//  2. table.go recognises the format, and delimited.go, grid.go, json.go or sql.go
//     splits the text into tables of cells.
//  3. schema.go recognises the source of each table from its name and columns. The
//     user may name the columns; columns.go suggests how.
//  4. counter.go and name.go turn a row into a counter, and read.go collects the rows
//     in a [Dump].
//
// # Importing and exporting
//
// A [Job], in import.go, sends a dump to a cluster twice: first as a dry run, which
// gives the plan and finds every row that the cluster would refuse, and then for real.
// [Export], in export.go, writes a cluster's counters as Leaf's table.
//
// # Next-files
//
// [ReadNext], in next.go, reads the next IDs of gapless sequences for a restore or a
// resume. It decodes text, splits delimited rows and reads numbers as Read does.
package migrate
