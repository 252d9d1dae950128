//! The `nestfuse-train` command.

use std::{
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
    for (name, flags) in [("order", "--steps 60"), ("moves", "--steps 40 --programs 60")] {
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
fn the_embedded_order_network_meets_its_targets() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared");
    if !shared.exists() {
        return eprintln!("skipped: there is no ../shared");
    }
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
