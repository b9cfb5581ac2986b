/// Hides each of `secrets` in `text`, as it is and as it looks between quotes.
pub fn redact(text: &str, secrets: &[String]) -> String {
    /// A shorter secret occurs inside ordinary words, and hiding it there would spell it out.
    const DISTINCTIVE: usize = 6;
    let mut hidden = vec![false; text.len()];
    for secret in secrets.iter().map(|secret| secret.trim()).filter(|secret| !secret.is_empty()) {
        let quoted = serde_json::Value::from(secret).to_string();
        for form in [secret, &quoted[1..quoted.len() - 1]] {
            for (start, _) in text.match_indices(form) {
                let end = start + form.len();
                let in_word =
                    text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
                if form.len() >= DISTINCTIVE || !in_word {
                    hidden[start..end].fill(true);
                }
            }
        }
    }
    text.char_indices().fold(String::new(), |mut shown, (position, character)| {
        match hidden[position] {
            false => shown.push(character),
            true if position == 0 || !hidden[position - 1] => shown.push_str("(redacted)"),
            true => {}
        }
        shown
    })
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn hides_secrets_that_overlap_or_are_quoted() {
        let secrets = ["hunter2".into(), "er2-and-more".into(), "say \"hi\"\n".into(), "at".into()];
        assert_eq!(redact("got hunter2-and-more!", &secrets), "got (redacted)!");
        assert_eq!(redact(r#"bad value "say \"hi\"\n""#, &secrets), r#"bad value "(redacted)\n""#);
        assert_eq!(redact("status of \"at\"", &secrets), "status of \"(redacted)\"");
    }
}
