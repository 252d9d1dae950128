//! The `nestfuse-train` command.

use std::{
    collections::BTreeSet,
    fs,
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

fn command(words: &str, directory: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nestfuse-train"));
    command.args(words.split_whitespace()).current_dir(directory).env("RAYON_NUM_THREADS", "1");
    command
}

fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn a_killed_run_resumes_to_the_same_weights() {
    let directory = tempfile::tempdir().unwrap();
    let here = directory.path();
    for (name, flags) in [
        ("order", "--steps 60"),
        ("moves", "--steps 40 --programs 60"),
        ("design", "--steps 3 --programs 3"),
        ("streaming", "--steps 3 --programs 8"),
    ] {
        output(&mut command(&format!("{name} {flags} --out whole"), here)).unwrap();
        let mut broken = command(&format!("{name} {flags} --out broken"), here)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while !here.join(format!("broken/{name}.checkpoint")).exists()
            && broken.try_wait().unwrap().is_none()
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        broken.kill().and_then(|()| broken.wait()).unwrap();
        assert!(
            output(&mut command(&format!("{name} {flags} --out broken --seed 2"), here))
                .unwrap_err()
                .contains("other settings")
        );
        output(&mut command(&format!("{name} {flags} --out broken"), here)).unwrap();
        let read = |path: String| fs::read(here.join(path)).unwrap();
        assert_eq!(
            read(format!("whole/{name}.safetensors")),
            read(format!("broken/{name}.safetensors"))
        );
        assert!(read(format!("whole/{name}.svg")).starts_with(b"<svg"));
    }
}

#[test]
fn the_papers_agent_halves_pair24() {
    let (directory, kernel) = (
        tempfile::tempdir().unwrap(),
        concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/kernels/pair24.mlir"),
    );
    let printed = output(command("paper --seeds 1 --episodes 1600", directory.path()).arg(kernel));
    assert_eq!(printed.unwrap(), "1152 points, 22 actions\nseed 1: ends at 576 points\n");
}

#[test]
fn solve_orders_a_graph_and_locates_a_bad_one() {
    let directory = tempfile::tempdir().unwrap();
    let graph =
        r#"{"registers":4,"types":[0,1,0],"needs":[1,1,1],"edges":[[2,0,false],[1,2,true]]}"#;
    fs::write(directory.path().join("g"), format!("\u{feff}{graph}\r\n")).unwrap();
    assert_eq!(output(&mut command("solve g", directory.path())).unwrap(), "[1,2,0]\n");
    fs::write(directory.path().join("g"), format!("{graph}\n{}", graph.replace("[1,2,", "[0,2,")))
        .unwrap();
    assert!(
        output(&mut command("solve g", directory.path()))
            .unwrap_err()
            .contains("g:2: the edges form a cycle")
    );
}

#[test]
#[ignore = "needs ../shared"]
fn the_embedded_order_network_meets_its_targets_on_the_shared_graphs() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared");
    for (loops, beam, measure, most) in [
        (8, 1, "vs_optimum", 1.02),
        (32, 1, "vs_greedy", 0.95),
        (128, 1, "vs_greedy", 0.95),
        (32, 16, "vs_greedy", 0.90),
    ] {
        let (graphs, orders) =
            (format!("graphs/loops{loops}.jsonl"), tempfile::NamedTempFile::new().unwrap());
        fs::write(
            &orders,
            output(&mut command(&format!("solve {graphs} --beam {beam}"), &shared)).unwrap(),
        )
        .unwrap();
        let score = output(
            Command::new("python3")
                .args(["tools/orders", &graphs])
                .arg(orders.path())
                .current_dir(&shared),
        );
        let score: serde_json::Value = serde_json::from_str(&score.unwrap()).unwrap();
        assert!(
            score[measure].as_f64().unwrap() <= most
                && score["optimal"].as_f64().is_none_or(|it| it >= 0.8),
            "{score}"
        );
    }
}

#[test]
fn a_chart_has_a_bar_as_high_as_each_speed_up() {
    let directory = tempfile::tempdir().unwrap();
    let here = directory.path();
    let report = |name: &str, kernels: &[(&str, u64)]| {
        let kernel = |&(file, after): &(&str, u64)| {
            serde_json::json!({"file": file, "tool": "estimate", "target": "vitis", "part": "xc7z020",
                "before": {"cycles": 400}, "after": {"cycles": after}})
        };
        let kernels: Vec<_> = kernels.iter().map(kernel).collect();
        let text = serde_json::json!({"version": 1, "kernels": kernels}).to_string();
        fs::write(here.join(name), text).unwrap();
    };
    report("one.json", &[("a<b>.mlir", 200), ("c.mlir", 100)]);
    report("other.json", &[("c.mlir", 100)]);
    output(&mut command("chart one.json --title Cycles -o chart.svg", here)).unwrap();
    let svg = fs::read_to_string(here.join("chart.svg")).unwrap();
    let height = |bar: &str| bar.split('"').nth(7).unwrap().parse::<f64>().unwrap();
    let heights: Vec<f64> = svg.lines().filter(|it| it.contains("#0072B2")).map(height).collect();
    assert!((heights[1] / heights[0] - 2.0).abs() < 0.02 && svg.contains("a&lt;b&gt;"), "{svg}");
    let mixed = output(&mut command("chart one.json other.json --title Cycles -o chart.svg", here));
    assert!(mixed.unwrap_err().contains("not of the same kernels"));
}

#[test]
fn workloads_of_every_family_parse_and_do_not_depend_on_the_count() {
    let directory = tempfile::tempdir().unwrap();
    let here = directory.path();
    output(&mut command("generate many --real --count 200", here)).unwrap();
    output(&mut command("generate few --real --count 5", here)).unwrap();
    let names = |folder: &str| {
        let entries = fs::read_dir(here.join(folder)).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap())
    };
    let family = |name: String| name.split(char::is_numeric).next().unwrap().to_owned();
    assert_eq!(names("many").map(family).collect::<BTreeSet<_>>().len(), 8);
    for name in names("few") {
        let [few, many] = ["few", "many"]
            .map(|folder| fs::read_to_string(here.join(folder).join(&name)).unwrap());
        assert!(few == many && few.starts_with("// part="), "{name}");
    }
}

#[test]
fn a_race_has_a_row_for_each_suite_and_locates_a_bad_line() {
    let directory = tempfile::tempdir().unwrap();
    let here = directory.path();
    fs::copy(
        concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/kernels/mvt.mlir"),
        here.join("a b.mlir"),
    )
    .unwrap();
    let table = "\u{feff}wide\ta b.mlir\tfill=50 partition-args\r\nplain\ta b.mlir\r\n";
    fs::write(here.join("race.tsv"), table).unwrap();
    let printed = output(&mut command("race race.tsv --times 1 --plot race.svg", here)).unwrap();
    let suites: Vec<&str> =
        printed.lines().skip(2).filter_map(|row| row.split('|').nth(1)).map(str::trim).collect();
    assert_eq!(suites, ["wide", "plain", "All"]);
    assert!(fs::read_to_string(here.join("race.svg")).unwrap().contains("anneal"));
    fs::write(here.join("race.tsv"), format!("{table}wide\ta b.mlir\tfill=500\n")).unwrap();
    assert!(output(&mut command("race race.tsv", here)).unwrap_err().contains("race.tsv:3"));
}
