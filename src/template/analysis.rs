//! Reads a template's syntax tree: which columns it uses, and where its meters go.

use std::collections::HashSet;
use std::sync::Arc;

use minijinja::machinery::Span;
use minijinja::machinery::ast::{BinOpKind, CallArg, CallType, Expr, Stmt};
use minijinja::{Environment, tests};

use super::error::TemplateError;
use super::sandbox::Meter;
use super::shape::unsupported;
use super::syntax::{is_path, start_of, step, variable_name};

/// Filters whose arguments may be large, because MiniJinja's fuel already pays for each use of
/// them.
const PAYING_FILTERS: [&str; 5] = ["d", "default", "format", "join", "replace"];
const VARIABLES_MAX: usize = 256;
const SHORT_LITERAL_BYTES: u32 = 64;

#[derive(Debug, Default)]
pub struct Variables {
    pub columns: Vec<Variable>,
    /// Whether `row` is used other than to name one column.
    pub whole_row: bool,
}

#[derive(Debug)]
pub struct Variable {
    pub name: Arc<str>,
    /// False if the template assigns it, gives it a default or asks whether it is defined.
    pub required: bool,
}

impl Variables {
    pub fn is_empty(&self) -> bool {
        self.columns.is_empty() && !self.whole_row
    }
}

/// Returns the source with [`Meter`]s inserted, and the variables that it reads. Line numbers stay
/// the same.
pub fn analyse(
    source: &str,
    tree: &Stmt,
    jinja: &Environment,
) -> Result<(String, Variables), TemplateError> {
    let mut walk = Walk {
        source,
        jinja,
        variables: Variables::default(),
        optional: HashSet::from(["loop".into()]),
        insertions: Vec::new(),
    };
    walk.statement(tree)?;

    for column in &mut walk.variables.columns {
        column.required &= !walk.optional.contains(&column.name);
    }
    // The sort is stable, so of two meters that end together the inner one closes first.
    walk.insertions.sort_by_key(|(offset, _)| *offset);
    let mut metered = String::new();
    let mut copied = 0;
    for (offset, text) in &walk.insertions {
        metered.extend([&source[copied..*offset], text]);
        copied = *offset;
    }
    Ok((metered + &source[copied..], walk.variables))
}

struct Walk<'a> {
    source: &'a str,
    jinja: &'a Environment<'a>,
    variables: Variables,
    optional: HashSet<Arc<str>>,
    insertions: Vec<(usize, String)>,
}

type Walked = Result<(), TemplateError>;

impl Walk<'_> {
    fn statement(&mut self, statement: &Stmt) -> Walked {
        let (body, otherwise): (&[Stmt], &[Stmt]) = match statement {
            Stmt::Template(template) => (&template.children, &[]),
            // Printing is paid for by the byte, so the commonest tag needs no meter.
            Stmt::EmitExpr(emit) if is_path(&emit.expr) => return self.path(&emit.expr),
            Stmt::EmitExpr(emit) => return self.value(&emit.expr),
            Stmt::IfCond(branch) => {
                self.value(&branch.expr)?;
                (&branch.true_body, &branch.false_body)
            }
            Stmt::ForLoop(each) => {
                if each.recursive {
                    return Err(unsupported(each.span(), "a recursive loop", "use nested loops"));
                }
                self.assign(&each.target);
                self.value(&each.iter)?;
                self.values(&each.filter_expr)?;
                (&each.body, &each.else_body)
            }
            Stmt::Set(set) => {
                self.assign(&set.target);
                return self.value(&set.expr);
            }
            Stmt::SetBlock(set) => {
                self.assign(&set.target);
                self.values(&set.filter)?;
                (&set.body, &[])
            }
            // `check_shape` has refused every other tag.
            _ => return Ok(()),
        };
        body.iter().chain(otherwise).try_for_each(|statement| self.statement(statement))
    }

    fn assign(&mut self, target: &Expr) {
        match target {
            Expr::List(list) => list.items.iter().for_each(|item| self.assign(item)),
            Expr::Tuple(tuple) => tuple.items.iter().for_each(|item| self.assign(item)),
            Expr::Var(variable) => self.optional.extend([variable.id.into()]),
            _ => {}
        }
    }

    fn value(&mut self, expr: &Expr) -> Walked {
        self.operand(expr, Meter::Value)
    }

    fn values<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr<'e>>) -> Walked {
        exprs.into_iter().try_for_each(|expr| self.value(expr))
    }

    /// Walks an expression, and meters it unless it costs no more than its metered parts.
    fn operand(&mut self, expr: &Expr, meter: Meter) -> Walked {
        let Span { start_offset, end_offset, .. } = expr.span();
        let may_be_large = match expr {
            Expr::Const(_) | Expr::List(_) | Expr::Tuple(_) | Expr::Map(_) => {
                end_offset.saturating_sub(start_offset) > SHORT_LITERAL_BYTES
            }
            Expr::BinOp(operation) => matches!(operation.op, BinOpKind::Mul),
            Expr::Filter(_) => true,
            _ => is_path(expr),
        };
        self.parts(expr)?;
        if may_be_large || meter != Meter::Value {
            let (end, filter) = (end_offset as usize, meter.filter());
            match start_of(expr, self.source) {
                Some(start) => {
                    self.insertions.extend([(start, "((".into()), (end, format!(")|{filter})"))]);
                }
                None => self.insertions.push((end, format!("|{filter}"))),
            }
        }
        Ok(())
    }

    fn parts(&mut self, expr: &Expr) -> Walked {
        match expr {
            Expr::Const(_) => Ok(()),
            Expr::GetAttr(get) if !is_path(expr) => self.value(&get.expr),
            Expr::GetItem(get) if !is_path(expr) => self.values([&get.expr, &get.subscript_expr]),
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) => self.path(expr),
            Expr::Slice(slice) => {
                self.value(&slice.expr)?;
                self.values([&slice.start, &slice.stop, &slice.step].into_iter().flatten())
            }
            Expr::UnaryOp(operation) => self.value(&operation.expr),
            Expr::BinOp(operation) => {
                let joins = matches!(operation.op, BinOpKind::Concat);
                let meter = if joins { Meter::Text } else { Meter::Value };
                self.operand(&operation.left, meter)?;
                self.operand(&operation.right, meter)
            }
            Expr::Compare(chain) => {
                self.value(&chain.expr)?;
                self.values(chain.ops.iter().map(|link| &link.expr))
            }
            Expr::IfExpr(choice) => {
                self.values([&choice.true_expr, &choice.test_expr])?;
                self.values(&choice.false_expr)
            }
            Expr::List(list) => self.values(&list.items),
            Expr::Tuple(tuple) => self.values(&tuple.items),
            Expr::Map(map) => self.values(map.keys.iter().chain(&map.values)),
            Expr::Filter(filter) => {
                self.filter(filter.name, filter.expr.as_ref(), expr.span())?;
                let pays = PAYING_FILTERS.contains(&filter.name);
                self.arguments(&filter.args, if pays { Meter::Value } else { Meter::Argument })
            }
            Expr::Test(test) => {
                if matches!(test.name, "defined" | "undefined") {
                    self.optional.extend(variable_name(&test.expr).map(Arc::from));
                }
                self.value(&test.expr)?;
                self.arguments(&test.args, Meter::Value)
            }
            Expr::Call(call) => match call.identify_call() {
                CallType::Function("range") | CallType::Method(Expr::Var(_), "cycle") => {
                    self.arguments(&call.args, Meter::Value)
                }
                _ => Err(unsupported(expr.span(), "this call", "use a filter, as in name|upper")),
            },
        }
    }

    fn filter(&mut self, name: &str, input: Option<&Expr>, span: Span) -> Walked {
        if !tests::is_filter(&self.jinja.empty_state(), name) {
            let remedy = "use one such as default, upper, trim, replace, join or tojson";
            return Err(unsupported(span, &format!("the filter `{name}`"), remedy));
        }
        let Some(input) = input else { return Ok(()) };
        if matches!(name, "d" | "default") {
            self.optional.extend(variable_name(input).map(Arc::from));
        }
        let meter = match name {
            "capitalize" | "indent" | "lower" | "replace" | "string" | "title" | "trim"
            | "upper" => Meter::Text,
            "lines" | "split" => Meter::Pieces,
            _ => Meter::Value,
        };
        self.operand(input, meter)
    }

    fn arguments(&mut self, arguments: &[CallArg], meter: Meter) -> Walked {
        arguments.iter().try_for_each(|argument| match argument {
            CallArg::Pos(expr)
            | CallArg::Kwarg(_, expr)
            | CallArg::PosSplat(expr)
            | CallArg::KwargSplat(expr) => self.operand(expr, meter),
        })
    }

    /// Records the variable at the root of a path.
    fn path(&mut self, path: &Expr) -> Walked {
        let Some(name) = variable_name(path) else {
            return match step(path) {
                Some((parent, _)) => self.path(parent),
                None => {
                    self.variables.whole_row = true;
                    Ok(())
                }
            };
        };
        let columns = &mut self.variables.columns;
        if columns.iter().any(|column| *column.name == *name) {
            return Ok(());
        }
        if columns.len() == VARIABLES_MAX {
            let what = format!("using more than {VARIABLES_MAX} variables");
            return Err(unsupported(path.span(), &what, "loop over row|items"));
        }
        // Within `{% for row in rows %}`, `row.name` is no column.
        let required = step(path).is_none() || !self.optional.contains("row");
        columns.push(Variable { name: name.into(), required });
        Ok(())
    }
}
