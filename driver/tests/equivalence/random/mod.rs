//! Random programs under random options, each compared with its rewrite by the checker.
//!
//! `NESTFUSE_SEEDS=FIRST..END` runs other seeds. With `NESTFUSE_SAMPLE=DIRECTORY`, every hundredth program
//! and its rewrite are written there, for another judge. A failure is shrunk, and printed as a fixture.

mod choices;
mod frames;
mod fronts;
mod integers;
mod layers;
mod pipelines;
mod spelled;
mod stages;
mod wild;

use std::{env, fs, ops::Range, path::Path, sync::mpsc, thread, time::Duration};

use nestfuse_driver::{Pass, Schedules};
use nestfuse_mlir::Source;
use nestfuse_verify::{Settings, Verdict, check};

use crate::{
    SEARCHES, TARGETS, pass,
    raising::{left_over, raised},
};
use choices::{Choices, shrink};

const SEEDS: &str = "0..2500";
const FRONT_SEEDS: &str = "0..24";
const FILLING_SEEDS: &str = "0..120";
const SPELLING_SEEDS: &str = "0..300";
/// A program that takes this long has hung: most take a few milliseconds.
const PATIENCE: Duration = Duration::from_secs(300);
const SWITCHES: [&str; 10] = [
    "distribute",
    "forward",
    "shrink",
    "windows",
    "peel",
    "flatten",
    "pipeline",
    "partition",
    "unroll",
    "jam",
];

struct Case {
    program: String,
    options: String,
    /// The seed of random weights, if those are used.
    weights: Option<u64>,
}

impl Case {
    fn of(choices: &mut Choices) -> Self {
        // isl's own scheduler, which two of the searches use, is far slower than the rest, and so is drawn less often.
        let (search, target) = (
            choices.pick(
                &[SEARCHES.to_vec(), SEARCHES[..4].repeat(16), vec!["none"; 5], vec!["policy"; 25]]
                    .concat(),
            ),
            choices.pick(&TARGETS),
        );
        let objective = choices.pick(&["latency", "latency", "latency", "points"]);
        let mut options = format!(
            "search={search} target={target} objective={objective} budget={} seed={}",
            choices.pick(&[4, 1, 16]),
            choices.below(100)
        );
        options += choices.pick(&[
            "",
            "",
            " max-area=1.2",
            " max-area=6",
            " partition-args=true",
            " alias-args=true",
        ]);
        options.extend(
            SWITCHES.iter().filter(|_| choices.percent(6)).map(|switch| format!(" {switch}=false")),
        );
        let weights = choices.percent(50).then(|| choices.below(1000) as u64);
        let generators =
            [stages::program, wild::program, stages::program, wild::program, spelled::program];
        let program = choices.pick(&generators)(choices);
        Self { program, options, weights }
    }

    /// A case for `fill`, whose saved design is replayed too.
    fn filling(choices: &mut Choices) -> Self {
        let options = [
            choices.pick(&["fill=100", "fill=20", "fill=100 part=xcu280 clock=3.33 max-dsp=400"]),
            choices.pick(&[
                "partition-args=true",
                "partition-args=true",
                "",
                "interface=axi alias-args=false",
            ]),
            choices.pick(&["", "reassociate=true"]),
        ];
        let generators =
            [layers::program, layers::program, stages::program, wild::program, spelled::program];
        Self {
            options: options.join(" "),
            program: choices.pick(&generators)(choices),
            weights: Some(0),
        }
    }

    fn pass(&self) -> Pass {
        let mut pass = pass(&self.options);
        self.weights.inspect(|&seed| pass.networks = pass.networks.clone().untrained(seed));
        pass
    }

    /// The rewritten text and whether it differs from the input, or what went wrong.
    fn check(&self) -> Result<(String, bool), String> {
        self.check_with(&self.pass())
    }

    fn check_with(&self, pass: &Pass) -> Result<(String, bool), String> {
        let ([before, after], text) = Source::text("random", &self.program)
            .load_both(pass)
            .map_err(|error| error.to_string())?;
        let function = before.function("kernel").unwrap();
        let finding = check(&before, &after, function, &Settings::default());
        if pass.faults() > 0 || finding.verdict != Verdict::Proved || !finding.notes.is_empty() {
            return Err(format!("{} internal errors; {finding}", pass.faults()));
        }
        if self.weights.is_some() && self.replayed(pass)? != text {
            return Err("its saved design replays to other bytes".to_owned());
        }
        Ok((text, function.blocks != after.function("kernel").unwrap().blocks))
    }

    /// What the design that `first` found gives under the embedded weights.
    fn replayed(&self, first: &Pass) -> Result<String, String> {
        let mut replay = pass(&self.options);
        replay.schedules =
            Some(Schedules::parse(&first.saved_designs(), replay.options.setting).unwrap());
        Source::text("random", &self.program).optimise(&replay).map_err(|error| error.to_string())
    }

    fn fixture(&self) -> String {
        format!("// OPTIONS: {}\n// WEIGHTS: {:?}\n{}", self.options, self.weights, self.program)
    }
}

/// Tells whether the program was rewritten.
fn run_seed(seed: u64, draw: fn(&mut Choices) -> Case) -> bool {
    let mut choices = Choices::seeded(seed);
    let case = draw(&mut choices);
    let (text, rewritten) = case.check().unwrap_or_else(|cause| {
        // Shrinking may take minutes.
        eprintln!("seed {seed}, as drawn: {cause}\n{}", case.fixture());
        let small = draw(&mut Choices::replaying(&shrink(choices.made, |made| {
            draw(&mut Choices::replaying(made)).check().is_err()
        })));
        panic!(
            "seed {seed} fails: {}\nshrunk, for fixtures/regressions:\n{}",
            small.check().unwrap_err(),
            small.fixture()
        )
    });
    if let Some(directory) = env::var_os("NESTFUSE_SAMPLE").filter(|_| seed.is_multiple_of(100)) {
        fs::write(Path::new(&directory).join(format!("{seed}.mlir")), case.fixture()).unwrap();
        fs::write(Path::new(&directory).join(format!("{seed}.after")), text).unwrap();
    }
    rewritten
}

fn seeds(default: &str) -> Range<u64> {
    let seeds = env::var("NESTFUSE_SEEDS").unwrap_or(default.to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

/// How many operations that are not affine the program has as written, and once it is raised.
fn check_raising(program: &str) -> Result<[usize; 2], String> {
    let source = Source::text("spelled", program);
    let modules = [source.load(None).map_err(|error| error.to_string())?, raised(&source)];
    let kernels = modules.each_ref().map(|module| module.function("kernel").unwrap());
    let finding = check(&modules[0], &modules[1], kernels[0], &Settings::default());
    let left = kernels.map(|kernel| left_over(kernel).len());
    // Each program has a fill that can be raised, so no fewer means an internal error.
    let is_right =
        finding.verdict == Verdict::Proved && finding.notes.is_empty() && left[1] < left[0];
    if is_right { Ok(left) } else { Err(format!("{left:?} operations; {finding}")) }
}

#[test]
fn random_spellings_are_raised_exactly() {
    let mut totals = [0, 0];
    for seed in seeds(SPELLING_SEEDS) {
        let mut choices = Choices::seeded(seed);
        let left = check_raising(&spelled::program(&mut choices)).unwrap_or_else(|_| {
            let program = |made: &[u32]| spelled::program(&mut Choices::replaying(made));
            let small =
                program(&shrink(choices.made, |made| check_raising(&program(made)).is_err()));
            panic!("seed {seed} fails: {}\n{small}", check_raising(&small).unwrap_err())
        });
        totals = [totals[0] + left[0], totals[1] + left[1]];
    }
    eprintln!("{} of {} operations that are not affine are left", totals[1], totals[0]);
    assert!(2 * totals[1] < totals[0]);
}

#[test]
fn random_programs_keep_their_results() {
    run_seeds(seeds(SEEDS), Case::of);
}

#[test]
fn random_programs_keep_their_results_when_they_fill_the_part() {
    run_seeds(seeds(FILLING_SEEDS), Case::filling);
}

fn run_seeds(seeds: Range<u64>, draw: fn(&mut Choices) -> Case) {
    let (sender, results) = mpsc::channel();
    let all = seeds.clone();
    thread::spawn(move || all.into_iter().try_for_each(|seed| sender.send(run_seed(seed, draw))));
    let outcome = |seed: u64| {
        results
            .recv_timeout(PATIENCE)
            .unwrap_or_else(|cause| panic!("seed {seed} failed or hung: {cause}"))
    };
    let (count, rewritten) =
        (seeds.end - seeds.start, seeds.filter(|&seed| outcome(seed)).count() as u64);
    eprintln!("{rewritten} of {count} random programs were rewritten");
    assert!(2 * rewritten > count);
}

#[test]
fn random_recurrences_keep_their_results_as_wavefronts() {
    let seeds = seeds(FRONT_SEEDS);
    let mut taken = 0;
    for seed in seeds.clone() {
        let choices = &mut Choices::seeded(seed);
        let options = choices.pick(&["", "fill=100 partition-args=true", "fill=20"]).to_owned();
        let program = choices.pick(&[fronts::grid, fronts::grid, fronts::triangle])(choices);
        let case = Case { program, options, weights: Some(seed) };
        let pass = case.pass();
        case.check_with(&pass).unwrap_or_else(|problem| panic!("{problem}\n{}", case.fixture()));
        taken += u64::from(pass.saved_designs().contains("banks_arguments"));
    }
    assert!(4 * taken > seeds.end - seeds.start, "only {taken} run as fronts");
}

#[test]
fn programs_that_once_failed_keep_their_results() {
    for source in crate::all_in("regressions") {
        let program = String::from_utf8(source.bytes).unwrap();
        let line = |label: &str| {
            program.lines().find_map(|line| line.strip_prefix(label)).unwrap().to_owned()
        };
        let (options, weights) = (
            line("// OPTIONS: "),
            line("// WEIGHTS: ").trim_matches(|it: char| !it.is_ascii_digit()).parse().ok(),
        );
        assert_eq!(Case { program, options, weights }.check().err(), None, "{}", source.name);
    }
}

#[test]
fn a_failure_shrinks_to_a_small_program() {
    let program = |made: &[u32]| Case::of(&mut Choices::replaying(made)).program;
    let fails =
        |made: &[u32]| program(made).contains("func.call") && !program(made).contains("linalg.");
    let made = |seed: u64| {
        let mut choices = Choices::seeded(seed);
        Case::of(&mut choices);
        choices.made
    };
    let large =
        (0..).map(made).find(|made| fails(made) && program(made).lines().count() > 100).unwrap();
    let small = shrink(large, fails);
    assert!(fails(&small) && program(&small).lines().count() < 50, "{}", program(&small));
}
