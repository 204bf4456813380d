package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// answers holds a transcript per case. On disk, an area's file has each case's name on a
// line of its own, followed by its transcript, indented.
type answers map[string][]string

func readAnswers(path string) answers {
	text, err := os.ReadFile(path)
	if err != nil && !os.IsNotExist(err) {
		log.Fatal(err)
	}
	read, name := answers{}, ""
	for _, line := range strings.Split(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n") {
		if said, indented := strings.CutPrefix(line, "  "); indented {
			read[name] = append(read[name], said)
		} else if line != "" {
			name = line
		}
	}
	return read
}

func (a answers) write(path string) {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(a)) {
		entries = append(entries, name+"\n  "+strings.Join(a[name], "\n  ")+"\n")
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(strings.Join(entries, "\n")), 0o644); err != nil {
		log.Fatal(err)
	}
}

// judge prints each case that differs from the record and returns how many agree.
// With -record, every case that ran to its end becomes the record first.
func judge(a *area, heard answers) (alike int) {
	if *record {
		a.keep(heard)
	}
	recorded := a.recorded()
	for _, name := range slices.Sorted(maps.Keys(heard)) {
		if !slices.Equal(heard[name], recorded[name]) {
			fmt.Printf("DIFFERS %s/%s\n", a.name, name)
			printDifference(recorded[name], heard[name])
			continue
		}
		alike++
		if *verbose {
			fmt.Printf("ok %s/%s\n", a.name, name)
			printDifference(recorded[name], heard[name])
		}
	}
	return alike
}

func printDifference(kafka, heard []string) {
	for i := range max(len(kafka), len(heard)) {
		if i < len(kafka) && i < len(heard) && kafka[i] == heard[i] {
			fmt.Println("         ", heard[i])
			continue
		}
		if i < len(kafka) {
			fmt.Println("   kafka:", kafka[i])
		}
		if i < len(heard) {
			fmt.Println("   heard:", heard[i])
		}
	}
}
