//! `nestfuse compile`: a project that builds, whose scripts run, and that loses nothing of the user's.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use crate::{Expect, emit::shell, fixture, nestfuse};

fn compile(directory: &Path, flags: &str) -> Command {
    let mut command = nestfuse(&format!("compile {flags}"), [fixture("kernels/blur.mlir")]);
    command.arg("-o").arg(directory);
    command
}

fn contents(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap());
    files
        .map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()))
        .collect()
}

#[test]
fn a_project_builds_and_its_files_agree() {
    let parent = tempfile::tempdir().unwrap();
    let project = parent.path().join("my project/new");
    let printed = compile(&project, "--part zcu104").succeeds();
    let files = contents(&project);
    let expected = ".blur.nestfuse blur.cpp blur.h blur_design.json blur_optimised.mlir blur_report.json \
                    blur_report.txt blur_tb.cpp blur_vitis.tcl";
    assert!(files.keys().eq(expected.split(' ')), "{:?}", files.keys());
    assert_eq!(files["blur_report.txt"], printed.as_bytes());
    let build = "cc -fsyntax-only -x c blur.h; g++ blur.cpp blur_tb.cpp; ./a.out";
    assert_eq!(shell(build, &project).succeeds(), "PASS\n");

    let blur = fixture("kernels/blur.mlir");
    let within = |words: &str| nestfuse(words, [&blur]).current_dir(&project).succeeds();
    assert_eq!(
        within("opt --part zcu104 --schedule blur_design.json").as_bytes(),
        files["blur_optimised.mlir"]
    );
    within("report --part zcu104 --baseline blur_report.json");

    let echo = "proc unknown args { puts $args }; source blur_vitis.tcl";
    let commands = shell(&format!("echo '{echo}' | tclsh"), &project).succeeds();
    for command in [
        "add_files blur.cpp\n",
        "add_files -tb blur_tb.cpp ",
        "set_top blur\n",
        "set_part xczu7ev",
        "csim_design\ncsynth_design",
    ] {
        assert!(commands.contains(command), "{commands}");
    }
}

#[test]
fn what_the_pass_has_made_keeps_its_target_and_its_part() {
    let directory = tempfile::tempdir().unwrap();
    let within =
        |words: &str, file: &Path| nestfuse(words, [file]).current_dir(&directory).succeeds();
    within("opt --target bambu --clock 7 -o fused.mlir", &fixture("kernels/blur.mlir"));
    within("compile -o .", "fused.mlir".as_ref());
    assert!(
        fs::read_to_string(directory.path().join("blur_bambu.sh"))
            .unwrap()
            .contains("--clock-period=7")
    );
}

#[test]
fn the_bambu_script_passes_text_as_text_and_fails_with_the_simulation() {
    let directory = tempfile::tempdir().unwrap();
    let odd = "-DA=$(touch spoiled); 'b'";
    compile(directory.path(), "--target bambu").arg(format!("--tool-arg={odd}")).succeeds();
    let stand_in =
        r#"bambu() { test -f "$1" && printf '%s\n' "$@"; }; export -f bambu; ./blur_bambu.sh "$0""#;
    let run = |argument: &str| {
        let mut command = Command::new("bash");
        command.args(["-c", stand_in, argument]).current_dir(&directory);
        command
    };
    let arguments = run("-v4").succeeds();
    assert!(arguments.starts_with("../blur.cpp\n--top-fname=blur\n"), "{arguments}");
    assert!(
        arguments.contains("--generate-tb=../blur_tb.cpp\n")
            && arguments.ends_with(&format!("{odd}\n-v4\n"))
    );
    assert!(run("Warning: Returned error code!").exits(1).1.contains("The simulation failed"));
}

#[test]
#[ignore = "needs Bambu"]
fn real_bambu_simulates_a_project() {
    let directory = tempfile::tempdir().unwrap();
    compile(directory.path(), "--target bambu").succeeds();
    assert!(shell("./blur_bambu.sh", directory.path()).succeeds().contains("Total cycles"));
}

#[test]
fn bambu_is_asked_to_round_a_square_root_rightly() {
    for (file, name, is_asked) in
        [("bambu/root", "root", true), ("kernels/softmax", "softmax", false)]
    {
        let directory = tempfile::tempdir().unwrap();
        let source = fixture(&format!("{file}.mlir"));
        let mut command = nestfuse("compile --target bambu --no-testbench -o .", [source]);
        command.current_dir(&directory).succeeds();
        let script = fs::read_to_string(directory.path().join(format!("{name}_bambu.sh"))).unwrap();
        assert_eq!(script.contains("--libm-std-rounding"), is_asked, "{script}");
    }
}

#[test]
#[ignore = "needs Bambu"]
fn real_bambu_gives_every_bit_of_a_square_root() {
    let cache = tempfile::tempdir().unwrap();
    let words = "report --tool bambu --unroll false --cache";
    nestfuse(words, [cache.path(), &fixture("bambu/root.mlir")]).succeeds();
}

#[test]
fn its_own_files_are_replaced_or_removed_while_they_are_unedited() {
    let (directory, fresh) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    compile(directory.path(), "").succeeds();
    let header = directory.path().join("blur.h");
    fs::write(&header, fs::read_to_string(&header).unwrap().replace('\n', "\r\n")).unwrap();
    for path in [directory.path(), fresh.path()] {
        compile(path, "--target bambu --no-testbench").succeeds();
    }
    assert_eq!(contents(directory.path()), contents(fresh.path()));

    fs::write(directory.path().join("blur_bambu.sh"), "mine").unwrap();
    compile(directory.path(), "--no-testbench").succeeds();
    assert_eq!(contents(directory.path())["blur_bambu.sh"], b"mine");
}

#[test]
fn nothing_is_written_if_a_file_of_the_users_is_in_the_way() {
    let directory = tempfile::tempdir().unwrap();
    let refused = |command: &mut Command, cause: &str| {
        let before = contents(directory.path());
        let error = command.current_dir(&directory).exits(2).1;
        assert!(error.contains(cause), "{error}");
        assert_eq!(contents(directory.path()), before);
    };
    fs::write(directory.path().join("blur.h"), "void blur();").unwrap();
    refused(&mut compile(directory.path(), ""), "would be overwritten: blur.h;");
    refused(&mut compile(&directory.path().join("blur.h"), ""), "cannot make the directory");

    fs::remove_file(directory.path().join("blur.h")).unwrap();
    compile(directory.path(), "").succeeds();
    refused(&mut nestfuse("compile -o .", ["blur_optimised.mlir"]), "would overwrite the input");
    for name in ["blur_tb.cpp", "blur_design.json"] {
        let path = directory.path().join(name);
        fs::write(&path, fs::read_to_string(&path).unwrap() + " \n").unwrap();
    }
    refused(
        &mut compile(directory.path(), "--clock 5"),
        "overwritten: blur_tb.cpp, blur_design.json;",
    );
}

#[test]
fn a_design_that_was_edited_in_place_is_obeyed_and_kept() {
    let directory = tempfile::tempdir().unwrap();
    compile(directory.path(), "--search none").succeeds();
    let unfused = contents(directory.path());
    compile(directory.path(), "").succeeds();
    assert_ne!(contents(directory.path())["blur.cpp"], unfused["blur.cpp"]);
    let edited = [&unfused["blur_design.json"][..], b"\n\n"].concat();
    fs::write(directory.path().join("blur_design.json"), &edited).unwrap();
    compile(directory.path(), "--schedule blur_design.json").current_dir(&directory).succeeds();
    let files = contents(directory.path());
    assert!(files["blur.cpp"] == unfused["blur.cpp"] && files["blur_design.json"] == edited);
}

#[test]
fn bad_input_makes_no_directory() {
    let directory = tempfile::tempdir().unwrap();
    let error =
        |file: &str| nestfuse("compile -o out", [fixture(file)]).current_dir(&directory).exits(2).1;
    assert!(error("file-tests/processor.mlir").contains("choose a function with --top"));
    assert!(error("hazards/missed-symbolic-bounds.mlir").contains("argument 3 needs a size"));
    assert!(contents(directory.path()).is_empty());
}

#[test]
fn a_regrouped_sum_passes_within_its_error_bound_and_a_wrong_one_does_not() {
    let project = tempfile::tempdir().unwrap();
    let words = "compile --fill 100 --partition-args --reassociate";
    nestfuse(words, [fixture("large/gesummv.mlir")]).arg("-o").arg(project.path()).succeeds();
    let read = |name: &str| fs::read_to_string(project.path().join(name)).unwrap();
    assert!(read("gesummv_optimised.mlir").contains("nestfuse.reassociated"));
    let run = || shell("g++ gesummv.cpp gesummv_tb.cpp; ./a.out", project.path());
    assert_eq!(run().succeeds(), "PASS\n");

    let code = read("gesummv.cpp");
    assert!(code.contains("0.5f"), "{code}");
    fs::write(project.path().join("gesummv.cpp"), code.replace("0.5f", "0.51f")).unwrap();
    assert!(run().exits(1).0.contains("any order of the sums gives"));
}
