//! The few Python literals in which NumPy describes an array.

/// What is left to read.
pub(crate) struct Literal<'a>(pub &'a str);

impl<'a> Literal<'a> {
    pub fn tuple(&mut self) -> Option<Vec<usize>> {
        let mut lens = Vec::new();
        self.take("(")?;
        while self.take(")").is_none() {
            let text = self.0.trim_start();
            let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
            lens.push(digits.parse().ok()?);
            // Python 2 wrote long integers so.
            self.0 = rest.strip_prefix('L').unwrap_or(rest);
            self.separator(')')?;
        }
        Some(lens)
    }

    pub fn string(&mut self) -> Option<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.take(quote).is_some())?;
        let (text, rest) = self.0.split_once(quote)?;
        self.0 = rest;
        Some(text)
    }

    /// A comma, which may be left out before `close`.
    pub fn separator(&mut self, close: char) -> Option<()> {
        self.take(",").or(self.is_at(close).then_some(()))
    }

    pub fn is_at(&self, mark: char) -> bool {
        self.0.trim_start().starts_with(mark)
    }

    pub fn take(&mut self, word: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(word)?;
        Some(())
    }
}

/// As Python prints it.
pub(crate) fn tuple_text(lens: &[usize]) -> String {
    let items: Vec<String> = lens.iter().map(usize::to_string).collect();
    format!("({}{})", items.join(", "), if lens.len() == 1 { "," } else { "" })
}
