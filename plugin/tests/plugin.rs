//! The plugin inside the distribution's own mlir-opt.

#[path = "support/host.rs"]
mod host;
#[path = "support/native.rs"]
mod native;

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Output, Stdio},
};

use host::{files, mlir_opt, plugin, root, tool};

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn run(passes: &str, file: &Path, flags: &[&str]) -> Output {
    mlir_opt(passes).arg(file).args(flags).output().unwrap()
}

/// Each `// RUN: PREFIXES PASSES` line checks the output, followed by the remarks, with FileCheck.
#[test]
fn file_tests() {
    for file in files(&root().join("fixtures/file-tests")) {
        let source = fs::read_to_string(&file).unwrap();
        let flags: Vec<&str> = source
            .lines()
            .filter_map(|it| it.strip_prefix("// FLAGS: "))
            .flat_map(str::split_whitespace)
            .collect();
        let runs: Vec<_> =
            source.lines().filter_map(|it| it.strip_prefix("// RUN: ")?.split_once(' ')).collect();
        assert!(!runs.is_empty());
        for (prefixes, passes) in runs {
            let output =
                run(passes, &file, &[&flags[..], &["--remarks-filter=nest-fuse"]].concat());
            let remarks: Vec<String> = text(&output.stderr)
                .lines()
                .filter(|it| it.contains("remark: "))
                .map(str::to_owned)
                .collect();
            let seen = text(&output.stdout) + &remarks.join("\n");
            assert!(
                output.status.success() && !text(&output.stderr).contains("warning"),
                "{}",
                text(&output.stderr)
            );
            let mut check = tool("FileCheck")
                .arg(&file)
                .arg(format!("--check-prefixes={prefixes}"))
                .stdin(Stdio::piped())
                .spawn()
                .unwrap();
            check.stdin.take().unwrap().write_all(seen.as_bytes()).unwrap();
            assert!(check.wait().unwrap().success(), "{} under {passes}", file.display());
        }
    }
}

#[test]
fn it_is_silent_unless_asked_and_leaves_alone_what_gains_nothing() {
    for name in
        ["reversed-subscript", "call-inside-nest", "iter-args-interchange", "semi-affine-subscript"]
    {
        let file = root().join(format!("fixtures/hazards/{name}.mlir"));
        let passes = "nest-fuse{unroll=false jam=false windows=false narrow=false}";
        let output = run(passes, &file, &["--mlir-print-debuginfo"]);
        assert_eq!(text(&output.stdout), text(&run("", &file, &["--mlir-print-debuginfo"]).stdout));
        assert_eq!(text(&output.stderr), "");
    }
}

#[test]
fn it_raises_scf_and_names_the_passes_that_lower_linalg() {
    for passes in ["nest-fuse{verify}", "func.func(nest-fuse{verify})"] {
        let output = run(passes, &root().join("fixtures/work/forms/blur_scf.mlir"), &[]);
        assert_eq!(text(&output.stderr), "");
        assert!(
            text(&output.stdout).contains("nestfuse.pipeline")
                && !text(&output.stdout).contains("scf.")
        );
    }
    let warning = text(&run("nest-fuse", &root().join("examples/dense.mlir"), &[]).stderr);
    assert!(
        warning.contains("--one-shot-bufferize") && warning.contains("--convert-linalg"),
        "{warning}"
    );
}

#[test]
fn bad_options_are_refused_with_the_valid_ones() {
    for (option, expected) in [
        ("target=bamboo", "expected one of vitis, bambu, cpu"),
        ("serach=greedy", "the options of nest-fuse are objective target"),
        ("budget=0", "expected a whole number above 0"),
        ("clock=nan", "expected a period"),
        ("weights=/no/such/file", "cannot use the weights in /no/such/file"),
    ] {
        let output =
            run(&format!("nest-fuse{{{option}}}"), &root().join("fixtures/kernels/blur.mlir"), &[]);
        assert_eq!(output.status.code(), Some(1));
        assert!(text(&output.stderr).contains(expected), "{}", text(&output.stderr));
    }
}

#[test]
fn nested_under_a_function_it_keeps_the_values_of_a_call_in_place() {
    let file = root().join("fixtures/faults/defaults/caller-in-module.mlir");
    for passes in ["func.func(nest-fuse)", "func.func(nest-fuse{target=cpu})"] {
        let output = text(&run(passes, &file, &[]).stdout);
        let printed = native::run_natively(&output, &file.with_extension("c"), native::POINTERS);
        assert!(printed.starts_with("1 5 9 13 2 6 "), "{passes}: {printed}");
    }
}

#[test]
fn regions_that_nest_too_deep_are_refused() {
    let mut deep = tempfile::NamedTempFile::new().unwrap();
    let opening = "scf.if %c {\n".repeat(1500);
    write!(deep, "func.func @f(%c: i1) {{\n{opening}{}return\n}}", "}\n".repeat(1500)).unwrap();
    for passes in ["nest-fuse", "func.func(nest-fuse)"] {
        let output = run(passes, deep.path(), &["--mlir-print-op-on-diagnostic=false"]);
        assert_eq!(output.status.code(), Some(1));
        assert!(text(&output.stderr).contains("regions nest more than 256 deep"));
    }
}

#[test]
fn threads_do_not_change_the_output() {
    let mut all = tempfile::NamedTempFile::new().unwrap();
    files(&root().join("fixtures/kernels"))
        .iter()
        .for_each(|file| all.write_all(&fs::read(file).unwrap()).unwrap());
    let threaded = run("func.func(nest-fuse{alias-args=false})", all.path(), &[]);
    assert!(threaded.status.success());
    assert_eq!(
        text(&threaded.stdout),
        text(&run("nest-fuse{alias-args=false}", all.path(), &["--mlir-disable-threading"]).stdout)
    );
}

#[test]
fn a_switch_needs_no_value_and_the_statistics_flag_is_heeded() {
    let output = run(
        "nest-fuse{verify target=bambu}",
        &root().join("fixtures/kernels/blur.mlir"),
        &["--remarks-filter=nest-fuse", "--mlir-pass-statistics"],
    );
    assert!(
        text(&output.stderr).contains("proved equal for all data")
            && text(&output.stderr).contains("2 nests-modelled"),
        "{}",
        text(&output.stderr)
    );
}

#[test]
fn another_llvm_is_told_that_it_is_the_wrong_one() {
    let output = Command::new("mlir-opt-19")
        .arg(format!("--load-pass-plugin={}", plugin().display()))
        .arg("--pass-pipeline=builtin.module(nest-fuse)")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(1)
            && text(&output.stderr).contains("load it into mlir-opt-22"),
        "{output:?}"
    );
}

/// libLLVM exports Polly's isl, and mixing the two copies crashes.
#[test]
fn its_isl_is_private() {
    let symbols = text(&tool("llvm-nm").arg("--dynamic").arg(plugin()).output().unwrap().stdout);
    assert!(symbols.contains("mlirGetPassPluginInfo") && !symbols.contains(" isl_"));
}

/// The judge compiles both programs with MLIR itself, and shares no code with this project.
#[test]
#[ignore = "needs ../shared"]
fn the_shared_judge_finds_no_difference() {
    let shared = root().join("../shared");
    let mut public: Vec<_> = fs::read_dir(shared.join("public"))
        .unwrap()
        .map(|it| it.unwrap().path())
        .filter(|it| it.is_dir())
        .collect();
    public.sort();
    let judge = |options: &str, files: Vec<_>| {
        let command = format!(
            "{:?} --allow-unregistered-dialect {{}}",
            mlir_opt(&format!("nest-fuse{{{options}}}"))
        );

        let output = Command::new("python3")
            .arg(shared.join("tools/judge"))
            .args(["--run", &command])
            .args(files)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
    };
    let own = [files(&shared.join("kernels")), files(&shared.join("hazards"))].concat();
    let light = public
        .iter()
        .filter(|it| !["scalehls", "llvm-project"].iter().any(|heavy| it.ends_with(heavy)));
    std::thread::scope(|scope| {
        for options in ["objective=points", "target=vitis", "target=bambu", "target=cpu"] {
            let own = own.clone();
            scope.spawn(move || judge(options, own));
        }
        judge("target=vitis", light.flat_map(|directory| files(directory)).collect());
    });
}

/// These take the judge too long, but they hold the oddest operations.
#[test]
#[ignore = "needs ../shared"]
fn upstreams_shared_tests_are_rewritten_without_a_fault() {
    let directory = root().join("../shared/public/llvm-project");
    for file in files(&directory) {
        for target in ["vitis", "bambu", "cpu"] {
            let flags = ["--split-input-file", "--allow-unregistered-dialect"];
            let output = run(&format!("nest-fuse{{target={target}}}"), &file, &flags);
            let errors = text(&output.stderr);
            assert!(output.status.success() && !errors.contains("internal error"), "{errors}");
        }
    }
}

#[test]
fn a_saved_schedule_destroys_no_file_and_no_other_schedule() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    let [blur, mvt] = ["blur", "mvt"].map(|name| {
        fs::read_to_string(root().join(format!("fixtures/kernels/{name}.mlir"))).unwrap()
    });
    let save = |schedule: &str, source: &str, words: &str| {
        fs::write(path("k.mlir"), source).unwrap();
        let mut command = mlir_opt(&format!("nest-fuse{{save-schedule={schedule}}}"));
        command.current_dir(&directory).args(words.split_whitespace());
        let output = command.stdin(fs::File::open(path("k.mlir")).unwrap()).output().unwrap();
        assert_eq!(fs::read_to_string(path("k.mlir")).unwrap(), source);
        if output.status.success() { Ok(()) } else { Err(text(&output.stderr)) }
    };
    for (schedule, words) in [("./k.mlir", "k.mlir"), ("k.mlir", "-"), ("out", "k.mlir -o=out")] {
        assert!(save(schedule, &blur, words).unwrap_err().contains("would overwrite"));
    }
    let chunks = format!("{blur}// -----\n{mvt}");
    save("s.json", &chunks, "--split-input-file").unwrap();
    let saved = fs::read_to_string(path("s.json")).unwrap();
    assert!(saved.contains("\"blur\"") && saved.contains("\"mvt\""), "{saved}");
    let namesakes = chunks.replace("@mvt", "@blur");
    assert!(
        save("s.json", &namesakes, "--split-input-file").unwrap_err().contains("another @blur")
    );
}

#[test]
fn a_full_standard_error_is_no_panic() {
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let mut command = mlir_opt("nest-fuse{statistics}");
    let output = command.arg(root().join("fixtures/kernels/blur.mlir")).stderr(full).output();
    assert!(output.unwrap().status.success());
}
