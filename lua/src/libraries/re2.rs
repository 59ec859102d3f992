//! From Go's regular expressions to the `regex` crate's. The same text can mean other things to the two: there, `\w` is
//! all of Unicode's, `\<` is a boundary, a lone `{` is an error, and `[`, `&&`, `--` and `~~` build sets out of sets.

use std::fmt::Write;

pub fn translate(mut rest: &str) -> String {
    let mut out = String::new();
    while let Some(next) = take(&mut rest) {
        match next {
            '\\' if let Some(after) = rest.strip_prefix('Q') => {
                let (quoted, after) = after.split_once(r"\E").unwrap_or((after, ""));
                out.push_str(&regex::escape(quoted));
                rest = after;
            }
            '\\' if rest.starts_with(['b', 'B']) => _ = write!(out, r"(?-u:\{})", take(&mut rest).unwrap_or_default()),
            '\\' => out.push_str(&escape(&mut rest).0),
            '[' => set(&mut rest, &mut out),
            '{' if !is_repetition(rest) => out.push_str(r"\{"),
            other => out.push(other),
        }
    }
    out
}

fn take(rest: &mut &str) -> Option<char> {
    rest.chars().next().inspect(|first| *rest = &rest[first.len_utf8()..])
}

/// Up to and with `end`.
fn take_through<'a>(rest: &mut &'a str, end: &str) -> Option<&'a str> {
    let (taken, after) = rest.split_at(rest.find(end)? + end.len());
    *rest = after;
    Some(taken)
}

fn is_repetition(rest: &str) -> bool {
    let inside = rest.split_once('}').map_or("", |(inside, _)| inside);
    let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
    !least.is_empty() && least.chars().chain(most.chars()).all(|c| c.is_ascii_digit())
}

/// What follows a backslash, and whether it stands for one character.
fn escape(rest: &mut &str) -> (String, bool) {
    let Some(letter) = take(rest) else { return (r"\".into(), true) };
    let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
    let text = match letter {
        'd' | 'D' => format!("[{negation}0-9]"),
        'w' | 'W' => format!("[{negation}0-9A-Za-z_]"),
        's' | 'S' => format!(r"[{negation}\t\n\f\r ]"),
        'p' | 'P' | 'x' if rest.starts_with('{') => {
            format!(r"\{letter}{}", take_through(rest, "}").unwrap_or_default())
        }
        'p' | 'P' => format!(r"\{letter}{}", String::from_iter(take(rest))),
        _ if letter.is_alphanumeric() => format!(r"\{letter}"),
        _ => regex::escape(&letter.to_string()),
    };
    (text, !"dDwWsSpP".contains(letter))
}

/// One member of a set, and whether it is one character.
fn member(rest: &mut &str) -> Option<(String, bool)> {
    if rest.starts_with("[:")
        && let Some(named) = take_through(rest, ":]")
    {
        return Some((named.to_owned(), false));
    }
    take(rest).map(|next| if next == '\\' { escape(rest) } else { (regex::escape(&next.to_string()), true) })
}

/// A set that is never closed stays so, and is the library's to refuse.
fn set(rest: &mut &str, out: &mut String) {
    out.push('[');
    out.extend(rest.starts_with('^').then(|| take(rest)).flatten());
    while let Some((first, is_one)) = member(rest) {
        out.push_str(&first);
        if is_one && rest.starts_with('-') && !rest.starts_with("-]") {
            out.extend(take(rest));
            out.extend(member(rest).map(|(last, _)| last));
        }
        if rest.starts_with(']') {
            return out.extend(take(rest));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::libraries::regexp::compile;

    #[test]
    fn patterns_mean_what_they_do_in_go() {
        for (pattern, yes, no) in [
            (r"^[\w-.]+$", "a-b.c", "a,b"),
            (r"^\w{1,255}$", "ab_1", "é"),
            (r"^[^\W\d]\S\D$", "aéb", "1ab"),
            (r"^/x/{id}$", "/x/{id}", "/x/id"),
            (r"{{.*}}a{,2}b{2,}", "{{x}}a{,2}bbb", "{{x}}aabb"),
            (r"^[[][^[\]][]a]$", "[x]", "[[]"),
            (r"\<a\>\/", "<a>/", "a/"),
            (r"^[a&&b][+--][~~-]$", "&,-", "a.~"),
            (r"\Qa.[\E+\Q*", "a.[[*", "ax[*"),
            (r"\bé\b", "aéa", " é "),
            (r"^[[:upper:]\p{Greek}\x41-\x{43}]\pL\101$", "αéA", "aéA"),
            (r"(?i)(?P<name>a)\.", "A.", "Ab"),
        ] {
            let regex = compile(pattern).unwrap();
            assert!(regex.is_match(yes.as_bytes()) && !regex.is_match(no.as_bytes()), "{pattern}");
        }
        assert!(["[a", "[]", r"a\", "(", r"\p{", "[b-a]"].iter().all(|bad| compile(bad).is_err()));
    }
}
