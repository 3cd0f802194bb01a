"""The ledger: the record of every object that stoker has made, and the stores that keep it.

Start with `records`, which defines what is stored, and `store`, the protocol of a database. `state`
holds one stack in memory, `commits` writes its changes, and `watch` notices those of other engines.
`software` holds the records that the HTTP API keeps outside any stack.

`sql` implements the protocol with the statements in `queries`, `updates` and `pruning`. `sqlite`
and `postgres` supply its transactions and locks. `stored` spells the records and `cipher` encrypts
them. `migrations` and `old_records` bring an older ledger up to date.
"""
