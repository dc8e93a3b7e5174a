//! The argument of `-g`, and the `call-graph.*` settings behind it.

use perfo_analysis::histogram::{CallGraph, CallKey, Order};
use perfo_config::Config;
use perfo_view::report::{GraphShape, GraphStyle, GraphValue};

use crate::options::{self, Unknown};

/// What the user asks of call graphs.
#[derive(Clone, Debug, Default)]
pub(crate) struct CallGraphChoice {
    /// They are not to be shown.
    pub(crate) none: bool,
    pub(crate) order: Option<Order>,
    pub(crate) graph: CallGraph,
    pub(crate) style: GraphStyle,
}

type Word = (&'static str, fn(&mut CallGraphChoice));

const SHAPES: &[Word] = &[
    ("graph", |choice| choice.shape(GraphShape::Graph)),
    ("flat", |choice| choice.shape(GraphShape::Flat)),
    ("fractal", |choice| choice.shape(GraphShape::Fractal)),
    ("folded", |choice| choice.shape(GraphShape::Folded)),
    ("none", |choice| choice.none = true),
];
const ORDERS: &[Word] =
    &[("caller", |choice| choice.order = Some(Order::Caller)), ("callee", |choice| choice.order = Some(Order::Callee))];
const KEYS: &[Word] = &[
    ("function", |choice| choice.graph.key = CallKey::Function),
    ("address", |choice| choice.graph.key = CallKey::Address),
    ("srcline", |choice| choice.graph.key = CallKey::SourceLine),
    ("branch", |choice| choice.graph.branch_history = true),
];
const VALUES: &[Word] = &[
    ("percent", |choice| choice.style.value = GraphValue::Percent),
    ("period", |choice| choice.style.value = GraphValue::Period),
    ("count", |choice| choice.style.value = GraphValue::Count),
];

impl CallGraphChoice {
    /// The choice that the configuration makes.
    pub(crate) fn configured(config: &Config) -> anyhow::Result<Self> {
        let mut choice = Self::default();
        for (key, words) in
            [("call-graph.print-type", SHAPES), ("call-graph.order", ORDERS), ("call-graph.sort-key", KEYS)]
        {
            if let Some(apply) = config.with(key, |text| find(words, text))? {
                apply(&mut choice);
            }
        }
        choice.style.min_percent = config.parsed("call-graph.threshold")?.unwrap_or(choice.style.min_percent);
        choice.style.limit = config.number("call-graph.print-limit")?.filter(|&limit| limit > 0);
        Ok(choice)
    }

    /// Applies words in any order. The first number is the threshold, and the second the limit.
    pub(crate) fn apply(&mut self, list: &str) -> anyhow::Result<()> {
        let words = [SHAPES, ORDERS, KEYS, VALUES].concat();
        let mut has_threshold = false;
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            match item.parse::<f64>().ok().filter(|number| (0.0..f64::INFINITY).contains(number)) {
                Some(limit) if has_threshold => self.style.limit = Some(limit as usize).filter(|&limit| limit > 0),
                Some(percent) => (self.style.min_percent, has_threshold) = (percent, true),
                None => find(&words, item).map_err(options::usage)?(self),
            }
        }
        Ok(())
    }

    fn shape(&mut self, shape: GraphShape) {
        (self.style.shape, self.none) = (shape, false);
    }
}

fn find(words: &[Word], text: &str) -> Result<fn(&mut CallGraphChoice), Unknown> {
    let found = words.iter().find(|(word, _)| !text.is_empty() && word.starts_with(&text.to_ascii_lowercase()));
    found
        .map(|(_, apply)| *apply)
        .ok_or_else(|| options::unknown("call graph setting", text, words.iter().map(|(word, _)| word)))
}
