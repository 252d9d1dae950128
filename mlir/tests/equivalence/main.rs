//! Runs programs before and after the pass, and compares every bit.

mod fixtures;
mod random;

use nestfuse_mlir::{Options, Pass, Source};
use nestfuse_program::{Function, Module, Type};
use nestfuse_verify::{Argument, DataSet, Number, Outcome, Stream, run};

const SEARCHES: [&str; 6] = ["policy", "greedy", "random", "exact", "pluto", "ols"];
const TARGETS: [&str; 3] = ["vitis", "bambu", "cpu"];
/// Values for integer arguments, cycled over their positions. Sizes 0 and 1 are among them.
const SIZES: [[i64; 3]; 5] = [[8, 7, 6], [3, 5, 2], [1, 2, 1], [0, 4, 0], [4, 0, 8]];

fn pass(options: &str) -> Pass {
    Pass::new(
        Options::parse(options.split_whitespace().map(|it| it.split_once('=').unwrap())).unwrap(),
    )
    .unwrap()
}

fn execute(
    module: &Module,
    function: &Function,
    sizes: [i64; 3],
) -> Result<Outcome, nestfuse_verify::Fault> {
    let arguments = function.arguments().iter().enumerate().map(|(at, &argument)| {
        let stream = Stream::new(at as u32 + 1);
        match &function.values[argument] {
            Type::MemRef(array) => {
                let shape = array.shape.iter().map(|size| size.unwrap_or(12)).collect();
                stream.argument(&array.element, Some(shape), DataSet::Signed)
            }
            float if float.is_float() => stream.argument(float, None, DataSet::Signed),
            _ => Argument::Scalar(Number::exact(sizes[at % 3])),
        }
    });
    run(module, function, arguments.collect())
}

/// What the pass did to a program.
struct Effect {
    steps: (u64, u64),
    rewritten: bool,
}

/// `None` if the input itself cannot be run.
fn check(source: &Source, pass: &Pass) -> Option<Effect> {
    let text = source.optimise(pass).unwrap();
    let (before, after) =
        (source.load(None).unwrap(), Source::text("after", &text).load(None).unwrap());
    let context = || {
        format!(
            "{} with {:?}\n{}\n{text}",
            source.name,
            pass.options,
            String::from_utf8_lossy(&source.bytes)
        )
    };
    let mut steps = None;
    for function in before.functions.iter().filter(|function| function.public) {
        let symbolic = function
            .arguments()
            .iter()
            .any(|&it| matches!(function.values[it], Type::Index | Type::Integer(_)));
        for &sizes in &SIZES[..if symbolic { SIZES.len() } else { 1 }] {
            let Ok(expected) = execute(&before, function, sizes) else { continue };
            let actual = execute(&after, after.function(&function.name).unwrap(), sizes);
            let actual =
                actual.unwrap_or_else(|fault| panic!("{fault} at {sizes:?}: {}", context()));
            assert!(
                actual.arguments == expected.arguments && actual.results == expected.results,
                "differs at {sizes:?}: {}",
                context()
            );
            steps.get_or_insert((expected.steps, actual.steps));
        }
    }
    Some(Effect {
        steps: steps?,
        rewritten: text != source.optimise(&self::pass("search=none")).unwrap(),
    })
}
