//! A metric's expression with everything known beforehand filled in, so that only counts remain.

use std::collections::HashMap;
use std::sync::Arc;

use super::expression::{DEEPEST, Expression, too_deep};
use crate::tables::is_for;
use crate::{Catalog, Metric, Tool};

/// How many terms a metric may have once those it refers to are written out. Published ones have under 20,000.
const LARGEST: usize = 1_000_000;
const LONGEST_CHAIN: usize = 32;

/// A computation on inputs that are known by number.
#[derive(Clone, Debug)]
pub struct Formula(Node);

#[derive(Clone, Debug)]
enum Node {
    Number(f64),
    Count(usize),
    Counters(usize),
    Binary(fn(f64, f64) -> f64, Arc<[Node; 2]>),
    /// The condition, then, else.
    Choice(Arc<[Node; 3]>),
}

/// What is known of one input.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    /// The sum of its counts.
    pub count: f64,
    /// How many counters that is the sum of.
    pub counters: usize,
}

impl Formula {
    /// Its value; none if an input that it needs is missing, or it divides by zero.
    pub fn evaluate(&self, input: &dyn Fn(usize) -> Option<Input>) -> Option<f64> {
        self.0.evaluate(input)
    }
}

impl Node {
    fn evaluate(&self, input: &dyn Fn(usize) -> Option<Input>) -> Option<f64> {
        let value = match self {
            Self::Number(number) => *number,
            Self::Count(index) => input(*index)?.count,
            Self::Counters(index) => input(*index)?.counters as f64,
            Self::Binary(operator, sides) => operator(sides[0].evaluate(input)?, sides[1].evaluate(input)?),
            Self::Choice(parts) => parts[if parts[0].evaluate(input)? == 0.0 { 2 } else { 1 }].evaluate(input)?,
        };
        value.is_finite().then_some(value)
    }
}

fn operator(name: &str) -> Option<fn(f64, f64) -> f64> {
    Some(match name {
        "+" => |a, b| a + b,
        "-" => |a, b| a - b,
        "*" => |a, b| a * b,
        "/" => |a, b| a / b,
        "%" => |a, b| a.trunc() % b.trunc(),
        "<" => |a, b| (a < b).into(),
        ">" => |a, b| (a > b).into(),
        "&" => |a, b| (a != 0.0 && b != 0.0).into(),
        "|" => |a, b| (a != 0.0 || b != 0.0).into(),
        "^" => |a, b| ((a != 0.0) != (b != 0.0)).into(),
        "min" => f64::min,
        "max" => f64::max,
        "d_ratio" => |a, b| if b == 0.0 { 0.0 } else { a / b },
        _ => return None,
    })
}

/// Builds the formulas of one metric.
pub(super) struct Binder<'a> {
    catalog: &'a Catalog,
    /// The metrics that a name can refer to.
    known: &'a [&'a Metric],
    fact: &'a dyn Fn(Tool) -> Option<f64>,
    /// The events that the formulas read, as `-e` would take them. An input is an index into this.
    pub(super) inputs: Vec<String>,
    /// The metrics that are being written out, outermost first.
    chain: Vec<&'a str>,
    /// Those that have been, and how many terms each has.
    done: HashMap<&'a str, (Formula, usize)>,
    size: usize,
    depth: usize,
}

impl<'a> Binder<'a> {
    pub(super) fn new(catalog: &'a Catalog, known: &'a [&'a Metric], fact: &'a dyn Fn(Tool) -> Option<f64>) -> Self {
        Self { catalog, known, fact, inputs: Vec::new(), chain: Vec::new(), done: HashMap::new(), size: 0, depth: 0 }
    }

    pub(super) fn metric(&mut self, metric: &'a Metric) -> Result<Formula, String> {
        let (name, before) = (metric.name.as_str(), self.size);
        if let Some((formula, size)) = self.done.get(name) {
            self.size += size;
            return Ok(formula.clone());
        } else if self.chain.contains(&name) || self.chain.len() == LONGEST_CHAIN {
            return Err(format!(
                "'{name}' is defined in terms of itself, or of a chain of over {LONGEST_CHAIN} metrics"
            ));
        }
        self.chain.push(name);
        let formula = self.formula(&metric.expression)?;
        self.chain.pop();
        self.done.insert(name, (formula.clone(), self.size - before));
        Ok(formula)
    }

    pub(super) fn formula(&mut self, text: &str) -> Result<Formula, String> {
        let expression = self.catalog.metric_memo().expression(text)?;
        self.node(&expression).map(Formula)
    }

    fn node(&mut self, expression: &Expression) -> Result<Node, String> {
        self.size += 1;
        if self.size > LARGEST {
            return Err(format!("it has more than {LARGEST} terms"));
        }
        if self.depth > DEEPEST {
            return Err(too_deep());
        }
        self.depth += 1;
        let node = self.nested_node(expression);
        self.depth -= 1;
        node
    }

    fn nested_node(&mut self, expression: &Expression) -> Result<Node, String> {
        let (function, operands) = match expression {
            Expression::Number(number) => return Ok(Node::Number(*number)),
            Expression::Name(name) => return self.name(name),
            Expression::Apply(function, operands, _) => (function.as_str(), &operands[..]),
        };
        let instances = |event: &str| self.catalog.parse(event).map_or(0, |groups| groups.len());
        Ok(match (function, operands, operator(function)) {
            // A branch that cannot be taken may name events that this machine lacks.
            ("if", [condition, then, otherwise], _) => match self.node(condition)? {
                Node::Number(known) => self.node(if known == 0.0 { otherwise } else { then })?,
                condition => Node::Choice(Arc::new([condition, self.node(then)?, self.node(otherwise)?])),
            },
            ("has_event", [Expression::Name(event)], _) => Node::Number((instances(event) > 0).into()),
            ("source_count", [Expression::Name(event)], _) => Node::Number(instances(event) as f64),
            ("aggr_nr", [Expression::Name(event)], _) => Node::Counters(self.input(event)),
            ("strcmp_cpuid_str", [Expression::Name(pattern)], _) => {
                Node::Number(is_for(pattern, self.catalog.processor_key()).into())
            }
            (_, [left, right], Some(operator)) => match [self.node(left)?, self.node(right)?] {
                [Node::Number(left), Node::Number(right)] => Node::Number(operator(left, right)),
                sides => Node::Binary(operator, Arc::new(sides)),
            },
            _ => return Err(format!("there is no function '{function}' of {} arguments", operands.len())),
        })
    }

    fn name(&mut self, name: &str) -> Result<Node, String> {
        if let Some(fact) = name.strip_prefix('#') {
            let value = Tool::named(fact).and_then(self.fact);
            return value.map(Node::Number).ok_or_else(|| format!("'{name}' is not known on this machine"));
        }
        // A metric may be named after the event that it reads.
        let is_other = |metric: &&&Metric| metric.name == name && self.chain.last() != Some(&name);
        match self.known.iter().find(is_other) {
            Some(metric) => self.metric(metric).map(|formula| formula.0),
            None if name == "NaN" => Ok(Node::Number(f64::NAN)),
            None => Ok(Node::Count(self.input(name))),
        }
    }

    fn input(&mut self, event: &str) -> usize {
        self.inputs.iter().position(|known| known.eq_ignore_ascii_case(event)).unwrap_or_else(|| {
            self.inputs.push(event.to_owned());
            self.inputs.len() - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value of `text` when its inputs are 10, 20, ..., and their names.
    fn value(text: &str) -> Result<(Option<f64>, Vec<String>), String> {
        let catalog = Catalog::new();
        let mut binder = Binder::new(&catalog, &[], &|fact| (fact == Tool::SmtOn).then_some(1.0));
        let formula = binder.formula(text)?;
        Ok((formula.evaluate(&|index| Some(Input { count: 10.0 * (index + 1) as f64, counters: 3 })), binder.inputs))
    }

    #[test]
    fn operators_bind_as_in_python() {
        let cases = [
            ("1 + 2 * 3 - 4 / 8", 6.5),
            ("8 / 4 / 2 - 1 - 1", -1.0),
            ("-(1 - 3) * 1e-1 * 1e+1", 2.0),
            ("1 + 1 if a > b else 3 if a < b & b > 15 else 4", 3.0),
            ("min(a, b) + max(a, b) % 7 + d_ratio(a, 0) + aggr_nr(a)", 19.0),
        ];
        for (text, expected) in cases {
            assert_eq!(value(text).unwrap().0, Some(expected), "{text}");
        }
    }

    #[test]
    fn a_branch_that_cannot_be_taken_needs_no_events() {
        let (value, inputs) = value(r"cpu@a.b\,cmask\=1@u if #SMT_on else absent").unwrap();
        assert_eq!((value, inputs), (Some(10.0), vec!["cpu/a.b,cmask=1/u".to_owned()]));
    }

    #[test]
    fn a_division_by_zero_has_no_value() {
        assert_eq!(value("min(a / (b - b), 1)").unwrap().0, None);
    }

    #[test]
    fn sums_of_sums_and_chains_of_metrics_do_not_overflow_the_stack() {
        let sums = "(".repeat(200) + "a" + &("+a".repeat(190) + ")").repeat(200);
        assert_eq!(value(&sums).unwrap_err(), too_deep());

        let link = |n| Metric {
            name: format!("m{n}"),
            expression: format!("m{}{}", n + 1, "+a".repeat(390)),
            ..Metric::default()
        };
        let (catalog, chain) = (Catalog::new(), (0..30).map(link).collect::<Vec<_>>());
        let known: Vec<_> = chain.iter().collect();
        assert_eq!(Binder::new(&catalog, &known, &|_| None).metric(&chain[0]).unwrap_err(), too_deep());
    }

    #[test]
    fn a_malformed_formula_is_refused() {
        for text in ["", "1 +", "(1", "a b", "1 if 2", "f(1)", "a $ b", &"(".repeat(10_000), &"1+".repeat(10_000)] {
            assert!(value(text).is_err(), "{text}");
        }
    }
}
