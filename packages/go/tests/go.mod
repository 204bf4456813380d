// This keeps the tests out of the module above. packages/run copies them into a new project.
module shop

go 1.24
