// Bench measures cluster programs side by side in one run. Each must follow the contract of
// `mootlog serve`. The name `floor` stands for a server that only keeps requests and writes
// a fixed reply: the limit that loopback sockets and fresh memory set.
// Linux only, as it reads /proc.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"text/tabwriter"
	"time"
)

var (
	rounds     = flag.Int("rounds", 3, "rounds, interleaved across programs; the median is reported")
	only       = flag.String("run", "", "run only the workloads that match this regular expression")
	partitions = flag.Int("partitions", 10000, "partitions of the `wide` workload")
	records    = flag.Int("records", 1000000, "records of the `share` workload")
	trial      = flag.String("trial", "", "run this trial of mootlog instead: failover, scale, hostile, logins, crash, disk or soak")
	requests   = flag.Int("requests", 1000000, "requests of the `hostile` and logins trials")
	duration   = flag.Duration("duration", 20*time.Minute, "length of the `soak` trial")
	asJSON     = flag.Bool("json", false, "print {figure: {program: median}}")
)

type figure struct {
	name  string
	value float64
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// measure runs one workload on a fresh cluster. One that the program cannot do yields no figures.
func measure(program string, w workload) (figures []figure) {
	defer func() {
		if cause := recover(); cause != nil {
			log.Printf("%s: %s: %v", filepath.Base(program), w.name, cause)
		}
	}()
	s := startServer(program, w.flags...)
	defer s.stop()
	return w.run(s)
}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		serveFloor()
	}
	flag.Parse()
	filter, err := regexp.Compile(*only)
	if err != nil || flag.NArg() == 0 {
		log.Fatal("usage: bench [-rounds N] [-run REGEX] [-partitions N] [-records N] [-json] [-trial NAME] PROGRAM...")
	}

	if *trial != "" {
		runTrial(*trial, flag.Arg(0))
		return
	}

	var order []string
	samples := map[string]map[string][]float64{}
	for _, w := range workloads {
		if !filter.MatchString(w.name) {
			continue
		}
		for range *rounds {
			for _, program := range flag.Args() {
				if program == floor && !w.onFloor {
					continue
				}
				for _, f := range measure(program, w) {
					name, column := w.name+": "+f.name, filepath.Base(program)
					if samples[name] == nil {
						order, samples[name] = append(order, name), map[string][]float64{}
					}
					samples[name][column] = append(samples[name][column], f.value)
				}
			}
		}
	}

	medians := map[string]map[string]float64{}
	for name, columns := range samples {
		medians[name] = map[string]float64{}
		for column, values := range columns {
			medians[name][column] = median(values)
		}
	}
	if *asJSON {
		check(json.NewEncoder(os.Stdout).Encode(medians))
		return
	}
	printTable(order, medians)
}

func runTrial(name, program string) {
	run, known := trials[name]
	if !known {
		log.Fatalf("no trial is named %q", name)
	}
	for _, f := range run(program) {
		fmt.Printf("%s: %s: %.1f\n", name, f.name, f.value)
	}
}

func printTable(order []string, medians map[string]map[string]float64) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, program := range flag.Args() {
		fmt.Fprint(table, "\t", filepath.Base(program))
	}
	for _, name := range order {
		fmt.Fprint(table, "\n", name)
		for _, program := range flag.Args() {
			if value, measured := medians[name][filepath.Base(program)]; measured {
				fmt.Fprintf(table, "\t%.1f", value)
			} else {
				fmt.Fprint(table, "\t-")
			}
		}
	}
	fmt.Fprintln(table)
	check(table.Flush())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[V any](value V, err error) V {
	check(err)
	return value
}
