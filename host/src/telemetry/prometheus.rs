//! Reads Prometheus's text format. A page has thousands of lines of which a few are wanted, so only a
//! line's name is looked at until it is asked for.

pub struct Line<'a> {
    pub name: &'a str,
    rest: &'a str,
}

pub fn lines(page: &str) -> impl Iterator<Item = Line<'_>> + Clone {
    let line =
        |line| Some(str::split_at(line, str::find(line, ['{', ' ', '\t'])?)).map(|(name, rest)| Line { name, rest });
    page.lines().map(str::trim).filter(|line| !line.starts_with('#')).filter_map(line)
}

impl<'a> Line<'a> {
    /// Servers and their versions differ on `:` or `_` after the prefix. `name` has `_`.
    pub fn is(&self, name: &str) -> bool {
        self.name.len() == name.len()
            && self.name.bytes().zip(name.bytes()).all(|(own, other)| own == other || (own, other) == (b':', b'_'))
    }

    /// A time may follow it.
    pub fn value(&self) -> Option<f64> {
        self.rest.rsplit('}').next()?.split_whitespace().next()?.parse().ok().filter(|value: &f64| !value.is_nan())
    }

    /// With any escapes left in.
    pub fn label(&self, wanted: &str) -> Option<&'a str> {
        let mut rest = self.rest.trim_start().strip_prefix('{')?;
        loop {
            let (name, quoted) = rest.split_once("=\"")?;
            let mut is_escaped = false;
            let end = quoted.find(|c| {
                let ends = c == '"' && !is_escaped;
                is_escaped = c == '\\' && !is_escaped;
                ends
            })?;
            if name.trim_matches([',', ' ']) == wanted {
                return Some(&quoted[..end]);
            }
            rest = &quoted[end + 1..];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_may_hold_anything_and_a_time_may_follow_the_value() {
        let page = "# HELP a:b 5\r\na:b{x=\"\\\\\",y=\"}\\\" gpu=\\\"9\", gpu=\"1\",} 2.5e1 1700000000\r\n\nc NaN\nd{";
        let all: Vec<_> = lines(page).collect();
        assert!(all[0].is("a_b") && !all[0].is("a_b_total"));
        assert_eq!((all[0].label("gpu"), all[0].label("z")), (Some("1"), None));
        assert_eq!(all.iter().map(Line::value).collect::<Vec<_>>(), [Some(25.0), None, None]);
    }
}
