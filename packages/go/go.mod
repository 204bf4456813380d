module mootlogtest

go 1.22
