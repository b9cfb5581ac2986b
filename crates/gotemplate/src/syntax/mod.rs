//! A template's tree. Functions and variables are resolved while it is parsed, so a misspelt one is found at once.

mod literal;
mod parser;

use std::collections::HashMap;

pub use self::{literal::integer, parser::parse};
use crate::Function;

#[derive(Debug)]
pub struct Tree {
    pub main: Body,
    pub named: HashMap<String, Body>,
}

#[derive(Debug)]
pub struct Body {
    pub nodes: Vec<Node>,
    /// How many variables it can have at once. The first is `$`.
    pub slots: usize,
}

#[derive(Debug)]
pub enum Node {
    Text {
        text: String,
        line: usize,
    },
    Action(Pipeline),
    /// An `if` or `with`, and each `else if` or `else with` after it.
    Choice {
        arms: Vec<Arm>,
        otherwise: Vec<Node>,
    },
    Range {
        over: Pipeline,
        body: Vec<Node>,
        otherwise: Vec<Node>,
    },
    Template {
        name: String,
        data: Option<Pipeline>,
        line: usize,
    },
    Break,
    Continue,
}

#[derive(Debug)]
pub struct Arm {
    pub test: Pipeline,
    pub sets_dot: bool,
    pub body: Vec<Node>,
}

#[derive(Debug)]
pub struct Pipeline {
    pub line: usize,
    /// The slots of the variables that it declares or assigns.
    pub targets: Vec<usize>,
    pub commands: Vec<Command>,
}

#[derive(Debug)]
pub struct Command {
    pub line: usize,
    pub head: Operand,
    pub arguments: Vec<Operand>,
}

#[derive(Debug)]
pub struct Operand {
    pub term: Term,
    pub fields: Vec<String>,
}

#[derive(Debug)]
pub enum Term {
    Dot,
    Variable(usize),
    Function(&'static Function),
    And,
    Or,
    Group(Pipeline),
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
}
