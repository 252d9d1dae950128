//! Convolutional networks on square images: in floats, or quantised to 8 bits with constant tables.

use super::{
    draft::{Draft, Sum},
    expression::{Array, Element, Expression, Operator},
    kernel::{Loop, loops},
    pointwise::{counters, whole},
};

#[derive(Clone, Copy)]
struct Layout {
    has_channels_last: bool,
    /// A leading dimension of 1, as a framework's export has.
    has_batch: bool,
}

impl Layout {
    fn arrange<Item>(self, batch: Item, [channel, row, column]: [Item; 3]) -> Vec<Item> {
        let rest =
            if self.has_channels_last { [row, column, channel] } else { [channel, row, column] };
        self.has_batch.then_some(batch).into_iter().chain(rest).collect()
    }

    fn shape(self, channels: i64, side: i64) -> Vec<i64> {
        self.arrange(1, [channels, side, side])
    }

    fn at(self, channel: &str, row: &str, column: &str) -> String {
        self.arrange("0", [channel, row, column]).join(", ")
    }

    /// The cell of `channel` that counters `r` and `s` see from the point `y, x`.
    fn in_window(self, channel: &str, stride: i64) -> String {
        self.at(channel, &format!("y * {stride} + r"), &format!("x * {stride} + s"))
    }

    fn channel_dimension(self) -> usize {
        usize::from(self.has_batch) + if self.has_channels_last { 2 } else { 0 }
    }

    fn channels(self, image: &Array) -> i64 {
        image.shape[self.channel_dimension()]
    }

    fn side(self, image: &Array) -> i64 {
        image.shape[usize::from(self.has_batch) + 1]
    }

    /// Over channels `f`, rows `y` and columns `x`.
    fn loops(self, image: &Array) -> Vec<Loop> {
        let counters = if self.has_channels_last { "yxf" } else { "fyx" };
        loops(counters, &image.shape[usize::from(self.has_batch)..])
    }
}

#[derive(Clone, Copy)]
struct Filter {
    window: i64,
    stride: i64,
    /// `None` filters each channel by itself.
    outputs: Option<i64>,
    is_padded: bool,
}

impl Draft<'_> {
    pub fn convolutional_network(&mut self) {
        let has_channels_last = self.chance(if self.element.is_float() { 0.3 } else { 0.85 });
        let layout = Layout { has_channels_last, has_batch: self.chance(0.3) };
        let channels = if self.chance(0.4) { self.pick(&[1, 3]) } else { self.size(8, 96) };
        let side = self.size(10, if channels < 4 { 160 } else { 72 });
        let mut current = self.input(&layout.shape(channels, side));
        for _ in 0..self.pick(&[1, 1, 1, 2, 2, 3]) {
            if layout.side(&current) < 7 {
                break;
            }
            current = self.block(layout, &current);
            if layout.side(&current) >= 8 && self.chance(0.25) {
                current = self.pooled(layout, &current);
            }
        }
        if self.chance(0.15) {
            self.classifier(layout, &current);
        }
    }

    fn block(&mut self, layout: Layout, source: &Array) -> Array {
        let channels = layout.channels(source);
        let outputs = Some(self.size(channels.max(4) * 3 / 4, (channels * 2).max(32)));
        let plain = Filter {
            window: self.pick(&[1, 3, 3, 3, 3, 3, 5]),
            stride: self.pick(&[1, 1, 1, 2]),
            outputs,
            is_padded: self.chance(0.6),
        };
        let same = Filter { stride: 1, outputs: Some(channels), is_padded: true, ..plain };
        let depthwise = Filter { window: plain.window.max(3), outputs: None, ..plain };
        let pointwise = Filter { window: 1, stride: 1, ..plain };
        let (filters, is_residual) = match self.percent() {
            _ if channels < 4 => (vec![Filter { window: plain.window.max(3), ..plain }], false),
            0..25 => (vec![depthwise, pointwise], false),
            25..45 => (vec![same, same], true),
            45..53 => {
                let expand =
                    Filter { outputs: Some(channels * self.pick(&[2, 3, 4])), ..pointwise };
                let spatial = Filter { window: 3, outputs: None, ..same };
                (vec![expand, spatial, Filter { window: 1, ..same }], true)
            }
            _ => (vec![plain], false),
        };
        let result = filters
            .iter()
            .fold(source.clone(), |image, &filter| self.layer(layout, &image, filter));
        if !is_residual {
            return result;
        }
        let total = whole(&result).widened() + whole(source);
        let value = if self.element.is_float() {
            self.activated(total)
        } else {
            total.clamped(-128.0, 127.0)
        };
        self.pointwise(&result, true, value.to(self.element))
    }

    fn layer(&mut self, layout: Layout, source: &Array, filter: Filter) -> Array {
        let Filter { window, stride, outputs, is_padded } = filter;
        let is_padded = is_padded || layout.side(source) < window;
        let source = if is_padded && window > 1 {
            self.padded(layout, source, window / 2)
        } else {
            source.clone()
        };
        let inputs = layout.channels(&source);
        let channels = outputs.unwrap_or(inputs);
        let side = (layout.side(&source) - window) / stride + 1;
        let result = self.temporary(&layout.shape(channels, side));
        let mut summed = if window > 1 { vec![('r', window), ('s', window)] } else { Vec::new() };
        if outputs.is_some() {
            summed.insert(if layout.has_channels_last { summed.len() } else { 0 }, ('c', inputs));
        }
        let mut dimensions = summed.clone();
        let is_output_last =
            layout.has_channels_last && (outputs.is_none() || self.element.is_float());
        dimensions.insert(if is_output_last { summed.len() } else { 0 }, ('f', channels));
        let channel = if outputs.is_some() { "c" } else { "f" };
        let mut seen = layout.in_window(channel, stride);
        if window == 1 {
            seen = seen.replace(" + r", "").replace(" + s", "");
        }
        let mut pixel = source.at(&seen).widened();
        if !self.element.is_float() && self.chance(0.6) {
            pixel = pixel - Element::I32.constant(-128.0);
        }
        let mut sum =
            Sum::new(result.cell(&layout.at("f", "y", "x")), pixel * self.weights(&dimensions));
        let is_biased = !self.element.is_float() || self.chance(0.4);
        if is_biased {
            sum.start = Some(self.parameters(&[channels], result.element).at("f"));
        }
        let summed: Vec<Loop> =
            summed.iter().map(|&(counter, end)| Loop::over(counter, end)).collect();
        self.sums(&layout.loops(&result), &summed, &[sum]);
        match self.percent() {
            _ if !self.element.is_float() => self.rescaled(layout, &result),
            0..50 if !is_biased => self.bias(&result, layout.channel_dimension()),
            0..85 => self.activation(&result),
            _ => result,
        }
    }

    /// Arguments for a float network, and constants for a quantised one.
    fn parameters(&mut self, shape: &[i64], element: Element) -> Array {
        let bound = if element == Element::I8 { 127 } else { 2000 };
        match element.is_float() {
            true => self.kernel.argument(shape, element),
            false => self.kernel.table(shape, element, -bound..=bound),
        }
    }

    fn weights(&mut self, dimensions: &[(char, i64)]) -> Expression {
        let (counters, shape): (Vec<String>, Vec<i64>) =
            dimensions.iter().map(|&(counter, size)| (counter.to_string(), size)).unzip();
        self.parameters(&shape, self.element).at(&counters.join(", "))
    }

    /// Times a fixed-point number for each channel, rounded, and clamped to 8 bits.
    fn rescaled(&mut self, layout: Layout, source: &Array) -> Array {
        if self.chance(0.2) {
            return self.narrowed(source);
        }
        let mut all = counters(source.shape.len()).split(", ");
        let channel = all.nth(layout.channel_dimension()).expect("an image has channels");
        let shape = [layout.channels(source)];
        let multiplier =
            self.kernel.table(&shape, Element::I32, 1 << 30..=(1 << 31) - 1).at(channel);
        let shift = match self.chance(0.6) {
            true => self.kernel.table(&shape, Element::I8, 37..=40).at(channel),
            false => Element::I64.constant(39.0),
        };
        let rounded =
            whole(source).to(Element::I64) * multiplier + Element::I64.constant(2_f64.powi(37));
        let scaled = Operator::SHIFT_RIGHT.of([rounded, shift]).to(Element::I32);
        let value = (scaled + Element::I32.constant(-128.0)).clamped(-128.0, 127.0);
        self.pointwise(source, false, value.to(Element::I8))
    }

    fn padded(&mut self, layout: Layout, source: &Array, border: i64) -> Array {
        let shape = layout.shape(layout.channels(source), layout.side(source) + 2 * border);
        let result = self.kernel.temporary(&shape, source.element);
        let point = layout.at("f", "y", "x");
        let inside = layout.at("f", &format!("y + {border}"), &format!("x + {border}"));
        self.kernel.map(&layout.loops(&result), &result.cell(&point), source.element.constant(0.0));
        self.kernel.map(&layout.loops(source), &result.cell(&inside), source.at(&point));
        result
    }

    fn pooled(&mut self, layout: Layout, source: &Array) -> Array {
        let window = self.pick(&[2, 2, 2, 3]);
        let shape = layout.shape(layout.channels(source), (layout.side(source) - window) / 2 + 1);
        let result = self.kernel.temporary(&shape, source.element);
        let mut sum =
            Sum::new(result.cell(&layout.at("f", "y", "x")), source.at(&layout.in_window("f", 2)));
        if source.element.is_float() && self.chance(0.3) {
            sum.finish = Some(sum.into.read().scaled_down(2));
        } else {
            sum.start = Some(source.element.constant(-128.0));
            sum.operator = Operator::MAXIMUM;
        }
        self.sums(&layout.loops(&result), &loops("rs", &[window; 2]), &[sum]);
        result
    }

    /// The mean of each channel, and a dense layer on those.
    fn classifier(&mut self, layout: Layout, source: &Array) {
        let (channels, classes) = (layout.channels(source), self.size(8, 100));
        let means = self.temporary(&[channels]);
        let sum = Sum::new(means.cell("f"), source.at(&layout.at("f", "y", "x")).widened());
        self.sums(&loops("f", &[channels]), &loops("yx", &[layout.side(source); 2]), &[sum]);
        let means = self.narrowed(&means);
        let weight = self.weights(&[('j', classes), ('k', channels)]);
        let sum = Sum::new(self.temporary(&[classes]).cell("j"), means.at("k").widened() * weight);
        self.sums(&loops("j", &[classes]), &loops("k", &[channels]), &[sum]);
    }
}
