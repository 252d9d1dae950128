//! The estimate of each wide design, beside Stream-HLS's co-simulated cycles and the cycles of a design by hand.
//!
//! Words after `--` are further options of the pass, such as `--reassociate=false`.

use std::{collections::BTreeMap, env, fs, path::PathBuf, process::Command, time::Instant};

use serde_json::Value;

/// The DSPs of one float multiplier and one adder.
const DSPS_A_LANE: f64 = 5.0;

fn fixture(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(path)
}

fn rows(table: &str) -> Vec<BTreeMap<String, String>> {
    let text = fs::read_to_string(fixture(table)).unwrap();
    let mut lines = text.lines().map(|line| line.split('\t').map(str::to_owned));
    let names: Vec<String> = lines.next().unwrap().collect();
    lines.map(|cells| names.iter().cloned().zip(cells).collect()).collect()
}

/// The cycles of the design, and its other figures as columns, with the seconds that the pass takes.
fn measure(file: &str, options: &str) -> (f64, String) {
    let run = |command: &str| {
        let further = env::args().skip(1).filter(|word| word != "--bench");
        let words = command.split(' ').chain(options.split(' ')).map(str::to_owned).chain(further);
        // The last of two values for one option holds.
        let (flags, verbs): (Vec<String>, Vec<String>) =
            words.partition(|word| word.starts_with("--"));
        let name = |flag: &String| flag.split('=').next().unwrap().to_owned();
        let flags: BTreeMap<String, String> =
            flags.into_iter().map(|flag| (name(&flag), flag)).collect();
        let mut nestfuse = Command::new(env!("CARGO_BIN_EXE_nestfuse"));
        let output = nestfuse.args(verbs).arg(fixture(file)).args(flags.values()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    let start = Instant::now();
    run("opt");
    let seconds = start.elapsed().as_secs_f64();
    let report: Value = serde_json::from_slice(&run("report --format=json")).unwrap();
    let after = &report["kernels"][0]["after"];
    let figures = ["dsp", "bram", "uram", "lut", "fits"]
        .map(|name| format!("{:>8}", after[name].to_string()));
    (after["cycles"].as_f64().unwrap(), format!("{}{seconds:>8.2}", figures.concat()))
}

fn mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}

fn heading(first: &str, columns: [&str; 4]) {
    let figures =
        ["dsp", "bram", "uram", "lut", "fits", "seconds"].map(|name| format!("{name:>8}"));
    println!(
        "{first:<22}{}{}",
        columns.map(|name| format!("{name:>11}")).concat(),
        figures.concat()
    );
}

fn stream_hls() {
    heading("kernel, DSPs", ["Stream-HLS", "estimate", "gain", "of floor"]);
    let mut gains: BTreeMap<u32, Vec<f64>> = BTreeMap::new();
    for row in rows("large/STREAM-HLS.tsv") {
        let [theirs, budget, products] =
            ["cycles", "budget", "multiply_adds"].map(|name| row[name].parse::<f64>().unwrap());
        let options = format!(
            "--part=xcu280 --clock=3.33 --fill=100 --partition-args=true --reassociate=true --max-dsp={budget}"
        );
        let (ours, figures) = measure(&format!("large/{}.mlir", row["kernel"]), &options);
        let (gain, floor) = (theirs / ours, ours * budget / (DSPS_A_LANE * products));
        println!(
            "{:<16}{budget:>6}{theirs:>11}{ours:>11}{gain:>11.2}{floor:>11.2}{figures}",
            row["kernel"]
        );
        gains.entry(row["group"].parse().unwrap()).or_default().push(gain);
    }
    for (group, gains) in gains {
        println!("at {group} DSPs: {:.2} times fewer cycles in geometric mean", mean(&gains));
    }
}

fn by_hand() {
    heading("\nfile", ["by hand", "estimate", "ratio", ""]);
    let mut ratios = Vec::new();
    for row in rows("work/WORK.tsv").into_iter().filter(|row| row["kind"] == "compute") {
        let theirs: f64 = row["by hand"].parse().unwrap();
        let options = format!("--part={} --fill=100 --partition-args=true", row["part"]);
        let (ours, figures) = measure(&format!("work/{}", row["file"]), &options);
        println!(
            "{:<21}{theirs:>11}{ours:>11}{:>11.2}{:>11}{figures}",
            row["file"],
            ours / theirs,
            ""
        );
        ratios.push(ours / theirs);
    }
    println!("{:.2} times the cycles by hand in geometric mean", mean(&ratios));
}

fn main() {
    stream_hls();
    by_hand();
}
