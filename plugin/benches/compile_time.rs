//! The wall time of the whole mlir-opt process on each kernel, as written and with bounds 1000 times larger.

#[path = "../tests/support/host.rs"]
mod host;
#[path = "../tests/support/resize.rs"]
mod resize;

use std::{fs, path::Path, time::Instant};

/// The least of five runs, in milliseconds.
fn time(passes: &str, file: &Path) -> f64 {
    let once = |_| {
        let start = Instant::now();
        assert!(host::mlir_opt(passes).arg(file).output().unwrap().status.success());
        start.elapsed().as_secs_f64() * 1e3
    };
    (0..5).map(once).fold(f64::INFINITY, f64::min)
}

fn main() {
    let (kernels, directory) =
        (host::files(&host::root().join("fixtures/kernels")), tempfile::tempdir().unwrap());
    let enlarge = |file: &std::path::PathBuf| {
        let large = directory.path().join(file.file_name().unwrap());
        fs::write(&large, resize::resized(&fs::read_to_string(file).unwrap(), |size| size * 1000))
            .unwrap();
        large
    };
    let large: Vec<_> = kernels.iter().map(enlarge).collect();
    println!(
        "| Pipeline | Geometric mean | Worst | Bounds × 1000: mean | Worst |\n|---|--:|--:|--:|--:|"
    );
    for passes in [
        "",
        "func.func(affine-loop-fusion)",
        "nest-fuse",
        "nest-fuse{objective=points}",
        "nest-fuse{target=bambu}",
        "nest-fuse{search=greedy}",
    ] {
        let columns = [&kernels, &large].map(|files| {
            let times: Vec<f64> = files.iter().map(|file| time(passes, file)).collect();
            let mean = (times.iter().map(|it| it.ln()).sum::<f64>() / times.len() as f64).exp();
            format!("{mean:.0} ms | {:.0} ms", times.into_iter().fold(0.0, f64::max))
        });
        println!(
            "| {} | {} |",
            if passes.is_empty() { "no pass".to_owned() } else { format!("`{passes}`") },
            columns.join(" | ")
        );
    }
}
