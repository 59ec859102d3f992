//! A hook's `if`. It can depend only on whether an earlier hook of its action has failed, so it is worked out for both.

/// Such nesting is no real condition's.
pub const TOKENS: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Condition {
    after_success: bool,
    after_failure: bool,
}

const fn condition(after_success: bool, after_failure: bool) -> Condition {
    Condition { after_success, after_failure }
}

impl Condition {
    pub const SUCCESS: Self = condition(true, false);

    pub fn holds(self, has_failed: bool) -> bool {
        if has_failed { self.after_failure } else { self.after_success }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let symbols = ["(", ")", "&&", "||", "==", "!"];
        let spaced = symbols.iter().fold(text.replace("!=", " ≠ "), |text, it| text.replace(it, &format!(" {it} ")));
        let tokens: Vec<_> = spaced.split_whitespace().collect();
        let mut rest = tokens.as_slice();
        match tokens.len() {
            0 => Some(Self::SUCCESS),
            1..=TOKENS => binary(&mut rest, 0).filter(|_| rest.is_empty()),
            _ => None,
        }
    }
}

type Operator = (&'static str, fn(bool, bool) -> bool);

/// From the loosest to the tightest.
const LEVELS: [[Operator; 2]; 3] = [
    [("||", |a, b| a || b), ("or", |a, b| a || b)],
    [("&&", |a, b| a && b), ("and", |a, b| a && b)],
    [("==", |a, b| a == b), ("≠", |a, b| a != b)],
];

fn binary(rest: &mut &[&str], level: usize) -> Option<Condition> {
    let Some(operators) = LEVELS.get(level) else { return operand(rest) };
    let mut left = binary(rest, level + 1)?;
    while let Some((_, join)) = operators.iter().find(|(name, _)| rest.first() == Some(name)) {
        rest.split_off_first();
        let right = binary(rest, level + 1)?;
        left = condition(join(left.after_success, right.after_success), join(left.after_failure, right.after_failure));
    }
    Some(left)
}

fn operand(rest: &mut &[&str]) -> Option<Condition> {
    match *rest.split_off_first()? {
        "true" => Some(condition(true, true)),
        "false" => Some(condition(false, false)),
        name @ ("success" | "failure") => {
            (rest.split_off(..2)? == ["(", ")"]).then_some(condition(name == "success", name == "failure"))
        }
        "!" | "not" => operand(rest).map(|inner| condition(!inner.after_success, !inner.after_failure)),
        "(" => binary(rest, 0).filter(|_| rest.split_off_first() == Some(&")")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_conditions_come_to() {
        for (text, after_success, after_failure) in [
            ("", true, false),
            (" success( ) ", true, false),
            ("failure()", false, true),
            ("true", true, true),
            ("false", false, false),
            ("!failure()", true, false),
            ("success()||failure()", true, true),
            ("true or true and false", true, true),
            ("(true or true) && not success()", false, true),
            ("success() != true", false, true),
            ("failure()==false", true, false),
        ] {
            assert_eq!(Condition::parse(text), Some(condition(after_success, after_failure)), "{text}");
        }
        for bad in
            ["success", "always()", "true &&", "(true", "true)", "true true", "1", "true & true", &"(".repeat(9999)]
        {
            assert_eq!(Condition::parse(bad), None, "{bad}");
        }
    }
}
