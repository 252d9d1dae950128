//! Programs made of all that the reader models, and of what it must leave alone.
//! `NESTFUSE_SEEDS=FIRST..END` runs others.

use nestfuse_mlir::Source;
use rand::{Rng, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

use crate::{SEARCHES, TARGETS, check, pass};

/// Counters stay within -3..13, and subscripts are offset by 26, so no access leaves its array.
const HEADER: &str = "
func.func private @bump(%m: memref<64xi32>, %v: i32) {
  affine.store %v, %m[27] : memref<64xi32>
  return
}
func.func @kernel(%n: index, %m: index, %a: memref<64xi32>, %b: memref<64xi32>, %c: memref<64x64xi32>,
                  %d: memref<64x64xi32>, %e: memref<64x64xi32>, %s: memref<i32>) -> i32 {
  %k = arith.constant 31 : i32
  %row = memref.subview %e[28, 0] [1, 64] [1, 1] : memref<64x64xi32> to memref<64xi32, strided<[1], offset: 1792>>
  %flip = memref.transpose %d (x, y) -> (y, x) : memref<64x64xi32> to memref<64x64xi32, strided<[1, 64]>>
";
const ARRAYS: [(&str, usize, &str); 8] = [
    ("%a", 1, "64xi32"),
    ("%b", 1, "64xi32"),
    ("%c", 2, "64x64xi32"),
    ("%d", 2, "64x64xi32"),
    ("%e", 2, "64x64xi32"),
    ("%s", 0, "i32"),
    ("%row", 1, "64xi32, strided<[1], offset: 1792>"),
    ("%flip", 2, "64x64xi32, strided<[1, 64]>"),
];

struct Writer {
    random: ChaCha8Rng,
    text: String,
    counters: Vec<String>,
    /// The integers in scope.
    values: Vec<String>,
    /// How often it picks something awkward.
    wildness: f64,
    depth: usize,
}

impl Writer {
    fn wild(&mut self) -> bool {
        self.random.random_bool(self.wildness)
    }

    fn name(&mut self) -> String {
        self.text.push(' ');
        format!("%v{}", self.text.len())
    }

    fn define(&mut self, operation: &str) -> String {
        let name = self.name();
        self.text += &format!("{name} = {operation}\n");
        self.values.push(name.clone());
        name
    }

    fn value(&mut self) -> String {
        if self.wild() {
            self.values.choose(&mut self.random).unwrap().clone()
        } else {
            "%k".to_owned()
        }
    }

    fn counter(&mut self) -> String {
        self.counters.choose(&mut self.random).cloned().unwrap_or("0".to_owned())
    }

    fn cell(&mut self) -> String {
        let choices = if self.wild() { ARRAYS.len() } else { 5 };
        let (array, rank, of_type) = ARRAYS[self.random.random_range(0..choices)];
        let subscript = |at: usize| {
            let own = self.counters.get((self.counters.len() + at).wrapping_sub(rank)).cloned();
            let (one, other) =
                (own.filter(|_| !self.wild()).unwrap_or_else(|| self.counter()), self.counter());
            let forms = [
                format!("{one} * 2"),
                format!("{one} + {other}"),
                format!("3 - {one}"),
                format!("({one} - 2) mod 3"),
                format!("{one} floordiv 2"),
                format!("{one} + symbol(%m)"),
            ];
            let index =
                if self.wild() { forms.choose(&mut self.random).unwrap().clone() } else { one };
            format!("{index} + {}", self.random.random_range(25..=27))
        };
        format!(
            "{array}[{}] : memref<{of_type}>",
            (0..rank).map(subscript).collect::<Vec<_>>().join(", ")
        )
    }

    /// A value that depends on memory, and on the order of everything in it.
    fn compute(&mut self) -> String {
        let mut result = self.value();
        for _ in 0..self.random.random_range(1..=2) {
            let cell = self.cell();
            let loaded = self.define(&format!("affine.load {cell}"));
            let scaled = self.define(&format!("arith.muli {result}, %k : i32"));
            result = self.define(&format!("arith.addi {scaled}, {loaded} : i32"));
        }
        if let Some(counter) = self.counters.last().cloned().filter(|_| self.wild()) {
            let number = self.define(&format!("arith.index_cast {counter} : index to i32"));
            result = self.define(&format!("arith.xori {result}, {number} : i32"));
        }
        result
    }

    fn statement(&mut self) {
        let value = self.compute();
        let cell = self.cell();
        let (store, test) = (format!("affine.store {value}, {cell}"), self.name());
        let awkward = self.random.random_bool(self.wildness / 2.0);
        self.text += &match (awkward, self.random.random()) {
            (true, true) => format!("func.call @bump(%a, {value}) : (memref<64xi32>, i32) -> ()\n"),
            (true, false) => format!(
                "{test} = arith.cmpi slt, {value}, %k : i32\nscf.if {test} {{\n{store}\n}}\n"
            ),
            _ => store + "\n",
        };
    }

    fn bound(&mut self, upper: bool) -> String {
        let outer = self.counters.last().cloned().unwrap_or("%m".to_owned());
        let forms = match upper {
            true => [
                "%n".to_owned(),
                "%m".to_owned(),
                "1".to_owned(),
                "0".to_owned(),
                format!("min affine_map<(d0) -> (d0 + 3, 9)>({outer})"),
            ],
            false => [
                "-3".to_owned(),
                "2".to_owned(),
                "%m".to_owned(),
                format!("affine_map<(d0) -> (d0)>({outer})"),
                format!("max affine_map<(d0) -> (d0 - 2, 0)>({outer})"),
            ],
        };
        let plain = self.random.random_range(if upper { 6..=8 } else { 0..=1 }).to_string();
        if self.wild() { forms.choose(&mut self.random).unwrap().clone() } else { plain }
    }

    /// A body, which ends by yielding a value if `yields`.
    fn body(&mut self, yields: bool) {
        let scope = self.values.len();
        for _ in 0..*[1, 1, 1, 2, 3].choose(&mut self.random).unwrap() {
            match self.counters.len() < self.depth && !self.wild() {
                true => self.affine_loop(),
                false if self.wild() => self.branch(),
                false => self.statement(),
            }
        }
        if yields {
            let value = self.compute();
            self.text += &format!("affine.yield {value} : i32\n");
        }
        self.values.truncate(scope);
        self.text += "}\n";
    }

    fn affine_loop(&mut self) {
        let (counter, result, argument, initial) =
            (self.name(), self.name(), self.name(), self.value());
        let (lower, upper, step) = (
            self.bound(false),
            self.bound(true),
            if self.wild() { self.random.random_range(2..=3) } else { 1 },
        );
        let (header, carries) =
            (format!("affine.for {counter} = {lower} to {upper} step {step}"), self.wild());
        self.text += &if carries {
            format!("{result} = {header} iter_args({argument} = {initial}) -> i32 {{\n")
        } else {
            header + " {\n"
        };
        self.counters.push(counter);
        self.values.extend(carries.then_some(argument));
        self.body(carries);
        self.counters.pop();
        if carries {
            *self.values.last_mut().unwrap() = result;
        }
    }

    fn branch(&mut self) {
        let test =
            *["d0 - 3 >= 0", "d0 - d1 >= 0, 5 - d0 >= 0", "d0 mod 2 == 0", "d0 + d1 - 4 == 0"]
                .choose(&mut self.random)
                .unwrap();
        let [one, other] = [0, 1]
            .map(|_| self.counters.choose(&mut self.random).cloned().unwrap_or("%n".to_owned()));
        let (result, yields) = (self.name(), self.random.random_bool(0.3));
        let header = format!("affine.if affine_set<(d0, d1) : ({test})>({one}, {other})");
        self.text +=
            &if yields { format!("{result} = {header} -> i32 {{\n") } else { header + " {\n" };
        self.body(yields);
        if yields || self.random.random() {
            self.text += "else {\n";
            self.body(yields);
        }
        self.values.extend(yields.then_some(result));
    }
}

fn program(seed: u64) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let (wildness, depth) = (
        *[0.03, 0.1, 0.18].choose(&mut random).unwrap(),
        *[1, 2, 2, 3].choose(&mut random).unwrap(),
    );
    let mut writer = Writer {
        random,
        text: HEADER.to_owned(),
        counters: Vec::new(),
        values: vec!["%k".to_owned()],
        wildness,
        depth,
    };
    for _ in 0..writer.random.random_range(2..=if depth == 3 { 2 } else { 4 }) {
        if writer.wild() {
            writer.statement();
        }
        writer.affine_loop();
    }
    format!("{}return {} : i32\n}}\n", writer.text, writer.values.last().unwrap())
}

#[test]
fn random_programs_keep_their_results() {
    let seeds = std::env::var("NESTFUSE_SEEDS").unwrap_or("0..432".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let (mut count, mut rewritten) = (0, 0);
    for seed in first.parse::<usize>().unwrap()..end.parse().unwrap() {
        let (search, target, objective) =
            (SEARCHES[seed % 6], TARGETS[seed / 6 % 3], ["points", "latency"][seed / 18 % 2]);
        let pass =
            pass(&format!("search={search} target={target} objective={objective} budget=100"));
        let effect = check(&Source::text(&format!("seed {seed}"), &program(seed as u64)), &pass);
        (count, rewritten) = (
            count + 1,
            rewritten + usize::from(effect.expect("it is valid by construction").rewritten),
        );
    }
    assert!(3 * rewritten > count, "only {rewritten} of {count} were rewritten");
}
