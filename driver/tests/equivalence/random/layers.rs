//! Chains of sums, as products and convolutions are written: in a cell or in `iter_args`, started and finished
//! inside the nest or beside it, over boxes, triangles and symbolic sizes, with strides, windows and guards.

use super::choices::Choices;

/// Of each dimension of the arguments: no subscript reaches it.
const SIDE: usize = 32;

struct Writer<'a> {
    choices: &'a mut Choices,
    element: &'static str,
    /// The arrays that may be read, with their types.
    sources: Vec<(String, String)>,
    values: usize,
}

/// A loop's counter and its bounds.
type Range = (&'static str, String);

pub fn program(choices: &mut Choices) -> String {
    let element = choices.pick(&["f32", "i32"]);
    let square = format!("memref<{SIDE}x{SIDE}x{element}>");
    let sources = ["%a", "%b"].map(|name| (name.to_owned(), square.clone())).into();
    let mut writer = Writer { choices, element, sources, values: 0 };
    let (mut arguments, mut body) = (String::new(), String::new());
    let layers = 1 + writer.choices.below(3);
    for layer in 0..layers {
        let sizes = [(); 2].map(|()| 2 + writer.choices.below(6));
        let shape = if writer.choices.percent(50) { sizes } else { [SIDE; 2] };
        let of_type = format!("memref<{}x{}x{element}>", shape[0], shape[1]);
        arguments += &format!(", %out{layer}: {of_type}");
        body += &format!("%t{layer} = memref.alloca() : {of_type}\n");
        body += &writer.layer(layer, sizes, &of_type);
        writer.sources.extend((shape == [SIDE; 2]).then(|| (format!("%out{layer}"), of_type)));
    }
    if writer.choices.percent(10) {
        body = format!("affine.for %round = 0 to 2 {{\n{body}}}\n");
    }
    let one = if element == "f32" { "1.5" } else { "3" };
    format!(
        "func.func @kernel(%a: {square}, %b: {square}, %size: i32{arguments}) {{\n\
         %c = arith.constant {one} : {element}\n\
         %wide = arith.index_cast %size : i32 to index\n\
         %n = affine.min affine_map<()[s] -> (s, 7)>()[%wide]\n{body}return\n}}\n"
    )
}

fn nest(loops: &[Range], body: String) -> String {
    let around =
        |body, (counter, bounds): &Range| format!("affine.for {counter} = {bounds} {{\n{body}}}\n");
    loops.iter().rev().fold(body, around)
}

impl Writer<'_> {
    fn value(&mut self) -> String {
        self.values += 1;
        format!("%v{}", self.values)
    }

    fn bounds(&mut self, size: usize, outer: Option<&str>) -> String {
        match (self.choices.below(12), outer) {
            (8, _) => format!("1 to {size}"),
            (9, _) => format!("0 to {size} step 2"),
            (10, _) => format!("0 to min affine_map<()[s] -> (s, {size})>()[%n]"),
            (11, Some(outer)) => format!("0 to min affine_map<(d) -> (d, {size})>({outer})"),
            _ => format!("0 to {size}"),
        }
    }

    fn layer(&mut self, layer: usize, sizes: [usize; 2], of_type: &str) -> String {
        let mut lanes =
            vec![("%i", self.bounds(sizes[0], None)), ("%j", self.bounds(sizes[1], Some("%i")))];
        lanes.truncate(self.choices.pick(&[2, 2, 2, 1, 0]));
        let outer = lanes.last().map(|(counter, _)| *counter);
        let summed: Vec<Range> = ["%k", "%l"][..self.choices.pick(&[1, 1, 2])]
            .iter()
            .map(|&counter| {
                let size = 2 + self.choices.below(6);
                (counter, self.bounds(size, outer))
            })
            .collect();
        let place = [0, 1].map(|at| lanes.get(at).map_or("0", |(counter, _)| *counter)).join(", ");
        let [out, own] = ["%out", "%t"].map(|array| format!("{array}{layer}[{place}] : {of_type}"));
        let is_direct = self.choices.percent(40);
        let cell = if is_direct { &out } else { &own };
        let counters: Vec<&str> =
            lanes.iter().chain(&summed).map(|(counter, _)| *counter).collect();
        let (mut start, first) = match self.choices.percent(40) {
            true => self.load(&counters[..lanes.len()]),
            false => (String::new(), "%c".to_owned()),
        };
        let mut sum = String::new();
        if self.choices.percent(40) {
            let result;
            (sum, result) = self.carried(&summed, &counters, &first);
            sum = format!("{}{sum}affine.store {result}, {cell}\n", std::mem::take(&mut start));
        } else {
            start += &format!("affine.store {first}, {cell}\n");
            if is_direct && self.choices.percent(40) {
                start.clear();
            }
            let old = self.value();
            let (step, new) = self.step(&counters, &old);
            let step = format!("{old} = affine.load {cell}\n{step}affine.store {new}, {cell}\n");
            let guard = self.guard(&counters);
            sum += &nest(
                &summed,
                guard.map_or(step.clone(), |guard| format!("affine.if {guard} {{\n{step}}}\n")),
            );
        }
        let mut finish = String::new();
        if !is_direct || self.choices.percent(50) {
            let total = self.value();
            let (step, result) = self.step(&counters[..lanes.len()], &total);
            finish = format!("{total} = affine.load {cell}\n{step}affine.store {result}, {out}\n");
        }
        match self.choices.below(3) {
            0 => nest(&lanes, start + &sum + &finish),
            1 => nest(&lanes, start + &sum) + &nest(&lanes, finish),
            _ => [start, sum, finish].map(|part| nest(&lanes, part)).concat(),
        }
    }

    /// The sum in `iter_args` from `initial`, and its result.
    fn carried(&mut self, summed: &[Range], counters: &[&str], initial: &str) -> (String, String) {
        let element = self.element;
        let Some(((counter, bounds), inner)) = summed.split_first() else {
            let (step, new) = self.step(counters, initial);
            let Some(guard) = self.guard(counters) else { return (step, new) };
            let result = self.value();
            let arms = format!(
                "{{\n{step}affine.yield {new} : {element}\n}} else {{\naffine.yield {initial} : {element}\n}}"
            );
            return (format!("{result} = affine.if {guard} -> {element} {arms}\n"), result);
        };
        let [argument, result] = [(); 2].map(|()| self.value());
        let (body, next) = self.carried(inner, counters, &argument);
        let head = format!(
            "{result} = affine.for {counter} = {bounds} iter_args({argument} = {initial}) -> {element}"
        );
        (format!("{head} {{\n{body}affine.yield {next} : {element}\n}}\n"), result)
    }

    fn guard(&mut self, counters: &[&str]) -> Option<String> {
        let condition = self.choices.pick(&["x + y - 2 >= 0", "x - y >= 0", "x mod 2 == 0"]);
        let [one, other] = [(); 2].map(|()| self.choices.pick(counters));
        self.choices
            .percent(20)
            .then(|| format!("affine_set<(x, y) : ({condition})>({one}, {other})"))
    }

    /// The code that takes `old` to the value that is given with it.
    fn step(&mut self, counters: &[&str], old: &str) -> (String, String) {
        let element = self.element;
        let [(first, one), (second, other)] = [(); 2].map(|()| self.load(counters));
        let (product, operator, flags) = match element {
            "f32" => match self.choices.pick(&["addf", "addf", "addf", "maximumf", "subf"]) {
                "addf" => ("mulf", "addf", self.choices.pick(&["fastmath<reassoc>", ""])),
                operator => ("mulf", operator, ""),
            },
            _ => {
                ("muli", self.choices.pick(&["addi", "addi", "addi", "maxsi", "xori", "subi"]), "")
            }
        };
        // The checker proves no regrouping of a maximum or an exclusive or that has one term twice.
        let first = match counters {
            [.., outer, inner] if ["maximumf", "maxsi", "xori"].contains(&operator) => {
                format!("{one} = affine.load %a[{outer}, {inner}] : {}\n", self.sources[0].1)
            }
            [only] if operator != "addf" => {
                format!("{one} = affine.load %a[{only}, 0] : {}\n", self.sources[0].1)
            }
            _ => first,
        };
        let [term, new] = [(); 2].map(|()| self.value());
        let code = format!(
            "{first}{second}{term} = arith.{product} {one}, {other} : {element}\n\
             {new} = arith.{operator} {old}, {term} {flags} : {element}\n"
        );
        (code, new)
    }

    fn load(&mut self, counters: &[&str]) -> (String, String) {
        let mut subscript = || {
            if counters.is_empty() {
                return "1".to_owned();
            }
            let [one, other] = [(); 2].map(|()| self.choices.pick(counters));
            match self.choices.below(12) {
                6 => format!("{one} + {other}"),
                7 => format!("{one} * 2 + {other}"),
                8 => format!("{one} + 1"),
                9 => format!("9 - {one}"),
                10 => format!("{one} floordiv 2"),
                _ => one.to_owned(),
            }
        };
        let subscripts = [subscript(), subscript()].join(", ");
        let (array, of_type) = self.sources[self.choices.below(self.sources.len())].clone();
        let value = self.value();
        (format!("{value} = affine.load {array}[{subscripts}] : {of_type}\n"), value)
    }
}
