//! Values for the sizes that the MLIR leaves to run time.

use std::collections::{BTreeMap, BTreeSet};

use nestfuse_program::{Function, Layout, Module, Type, ValueId};

use super::{Unsupported, extents::size_arguments};

const MAX_SIZE: i64 = 1 << 31;

/// From `--size`: `N` for every size, `K=N` for argument K, or `K=NxM` for its dynamic dimensions.
/// K is a position or a name.
#[derive(Clone, Debug, Default)]
pub struct GivenSizes {
    all: Option<i64>,
    by_argument: BTreeMap<usize, Vec<i64>>,
    by_name: BTreeMap<String, Vec<i64>>,
    /// The arguments that are sizes, once that is settled.
    size_arguments: Option<BTreeSet<usize>>,
    /// From `--max-size`.
    greatest: Option<Box<Self>>,
}

/// What the caller passes for one argument.
#[derive(Clone, Debug)]
pub enum Passed {
    Size(i64),
    Scalar(Type),
    Array { element: Type, shape: Vec<i64> },
}

impl GivenSizes {
    pub fn parse(flags: &[String]) -> Result<Self, String> {
        let mut sizes = Self::default();
        for flag in flags {
            let refuse = || {
                format!(
                    "`--size {flag}` is none of N, ARGUMENT=N and ARGUMENT=NxM, with sizes from 0 to 2^31"
                )
            };
            let size = |text: &str| {
                text.parse().ok().filter(|size| (0..=MAX_SIZE).contains(size)).ok_or_else(refuse)
            };
            match flag.split_once('=') {
                None => sizes.all = Some(size(flag)?),
                Some((argument, given)) => {
                    let name = argument.trim_start_matches('%');
                    let given = given.split('x').map(size).collect::<Result<_, _>>()?;
                    match name.trim_start_matches("arg").parse() {
                        Ok(position) => sizes.by_argument.insert(position, given),
                        Err(_) => sizes.by_name.insert(name.to_owned(), given),
                    };
                }
            }
        }
        Ok(sizes)
    }

    /// The same, with those that `greatest` gives left to run time, up to that.
    pub fn up_to(self, greatest: Self) -> Self {
        Self { greatest: Some(Box::new(greatest)), ..self }
    }

    pub fn has_limits(&self) -> bool {
        self.greatest.is_some()
    }

    /// Its own sizes, and for the others those of `under`.
    fn over(&self, under: &Self) -> Self {
        let mut all = if self.all.is_some() { Self::default() } else { under.clone() };
        all.by_argument.extend(self.by_argument.clone());
        all.by_name.extend(self.by_name.clone());
        let size_arguments = self.size_arguments.clone().or(under.size_arguments.clone());
        Self { all: self.all.or(all.all), size_arguments, greatest: None, ..all }
    }

    /// What is passed at the greatest sizes, and the positions of the arguments that are left to run time.
    pub fn at_limits(
        &self,
        module: &Module,
        top: &Function,
    ) -> Result<(Vec<Passed>, BTreeSet<usize>), Unsupported> {
        let Some(greatest) = &self.greatest else {
            return Ok((self.passed(module, top)?, BTreeSet::new()));
        };
        let passed = greatest.over(self).passed(module, top)?;
        let is_limited = |&position: &usize| {
            let name = top.values.name(top.arguments()[position]);
            matches!(passed[position], Passed::Size(_))
                && (greatest.all.is_some()
                    || greatest.by_argument.contains_key(&position)
                    || name.is_some_and(|name| greatest.by_name.contains_key(name)))
        };
        let limited = (0..passed.len()).filter(is_limited).collect();
        Ok((passed, limited))
    }

    /// An array keeps its greatest shape, unless C ties that to the sizes.
    fn within_limits(
        &self,
        greatest: &Self,
        module: &Module,
        top: &Function,
    ) -> Result<Vec<Passed>, Unsupported> {
        let pairs = self
            .over(greatest)
            .passed(module, top)?
            .into_iter()
            .zip(self.at_limits(module, top)?.0);
        let chosen = |(position, pair)| match pair {
            (Passed::Size(size), Passed::Size(most)) if size > most => {
                let cause = format!("--size gives argument {position} more than --max-size does");
                Err(Unsupported::at(module, top.origin, cause))
            }
            (own @ Passed::Size(_), _) => Ok(own),
            (own, _) if ties(module, top, position).iter().any(Option::is_some) => Ok(own),
            (_, widest) => Ok(widest),
        };
        pairs.enumerate().map(chosen).collect()
    }

    /// The same sizes, but fixed to the arguments that are sizes in `input`. Its rewrites then get the
    /// same ports, however their loops are cut.
    pub fn settled(&self, module: &Module, input: &Function) -> Self {
        Self { size_arguments: Some(size_arguments(module, input)), ..self.clone() }
    }

    /// A dimension of a variable-length array of C: the size of `argument`, and `added`.
    fn tied(&self, (argument, added): (usize, i64)) -> Option<i64> {
        let own = self.by_argument.get(&argument).and_then(|given| given.first().copied());
        own.or(self.all)?.checked_add(added)
    }

    pub fn passed(&self, module: &Module, top: &Function) -> Result<Vec<Passed>, Unsupported> {
        if let Some(greatest) = &self.greatest {
            return self.within_limits(greatest, module, top);
        }
        let mut sizes = self.clone();
        for (name, given) in &self.by_name {
            let mut arguments = top.arguments().iter();
            let Some(position) =
                arguments.position(|&argument| top.values.name(argument) == Some(name))
            else {
                let cause = format!(
                    "--size names the argument `{name}`, which @{} does not have",
                    top.name
                );
                return Err(Unsupported::at(module, top.origin, cause));
            };
            sizes.by_argument.insert(position, given.clone());
        }
        sizes.passed_by_position(module, top)
    }

    fn passed_by_position(
        &self,
        module: &Module,
        top: &Function,
    ) -> Result<Vec<Passed>, Unsupported> {
        let refuse = |cause: String| Unsupported::at(module, top.origin, cause);
        if let Some(position) =
            self.by_argument.keys().find(|&&position| position >= top.arguments().len())
        {
            return Err(refuse(format!(
                "--size names argument {position}, which @{} does not have",
                top.name
            )));
        }
        let mut are_sizes =
            self.size_arguments.clone().unwrap_or_else(|| size_arguments(module, top));
        let ties = |position: usize| ties(module, top, position);
        are_sizes.extend(
            (0..top.arguments().len()).flat_map(ties).flatten().map(|&(argument, _)| argument),
        );
        let passed = |(position, &argument): (usize, &ValueId)| {
            let sizes = |count: usize| match (self.by_argument.get(&position), self.all) {
                (Some(given), _) if given.len() == count => Ok(given.clone()),
                (Some(given), _) => Err(format!(
                    "argument {position} takes {count} sizes, but --size gives it {}",
                    given.len()
                )),
                (None, all) if count == 0 || all.is_some() => Ok(vec![all.unwrap_or(0); count]),
                _ => Err(format!(
                    "argument {position} needs a size: give `--size {position}={}`, or `--size N` for all",
                    vec!["N"; count].join("x")
                )),
            };
            match &top.values[argument] {
                Type::MemRef(array)
                    if array.layout == Layout::RowMajor && array.element.bits().is_some() =>
                {
                    let tied = |(dimension, size): (usize, &Option<i64>)| {
                        size.or_else(|| self.tied((*ties(position).get(dimension)?)?))
                    };
                    let known: Vec<Option<i64>> =
                        array.shape.iter().enumerate().map(tied).collect();
                    let mut given =
                        sizes(known.iter().filter(|size| size.is_none()).count())?.into_iter();
                    let shape =
                        known.iter().filter_map(|size| size.or_else(|| given.next())).collect();
                    Ok(Passed::Array { element: array.element.clone(), shape })
                }
                Type::Index | Type::Integer(2..)
                    if self.by_argument.contains_key(&position)
                        || are_sizes.contains(&position) =>
                {
                    Ok(Passed::Size(sizes(1)?[0]))
                }
                number if number.bits().is_some() => {
                    sizes(0).map(|_| Passed::Scalar(number.clone()))
                }
                _ => Err(format!(
                    "argument {position} is neither a number nor a row-major memref of numbers"
                )),
            }
        };
        top.arguments().iter().enumerate().map(passed).collect::<Result<_, _>>().map_err(refuse)
    }
}

/// For each dimension of a variable-length array of C: the argument that gives its size, and what is added.
pub(super) fn ties<'a>(
    module: &'a Module,
    top: &Function,
    position: usize,
) -> &'a [Option<(usize, i64)>] {
    let prototype = module.spelling.prototypes.get(&top.name);
    prototype.and_then(|own| own.arguments[position].as_ref()).map_or(&[], |c_type| &c_type.sizes)
}
