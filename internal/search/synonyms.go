package search

import "strings"

// thesaurus holds, a group to a line, words that tool authors and their users
// choose between for one thing.
const thesaurus = `create make add new insert
delete remove erase drop forget clear
read get fetch retrieve show view load display
list enumerate show
search find query lookup locate grep
edit update modify change patch replace rewrite set
write rewrite overwrite save store put
run execute evaluate invoke
start launch begin open
stop cancel kill close abort
move rename
copy duplicate clone
send post publish
directory folder dir
repository repo
image picture photo screenshot
issue ticket bug
database db sql
documentation docs manual
configuration config settings
environment env
information info metadata details
url link address
website site webpage page
navigate go visit browse open
relation relationship edge link
multiple several many batch
user member person people account
history log
size resize dimensions
error failure exception`

// synonyms maps each term of the thesaurus to the terms of its groups.
func synonyms() map[string][]string {
	m := map[string][]string{}
	for line := range strings.Lines(thesaurus) {
		group := Terms(line)
		for _, term := range group {
			m[term] = append(m[term], group...)
		}
	}
	return m
}
