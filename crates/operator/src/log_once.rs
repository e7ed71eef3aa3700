//! Logs a persistent error once, instead of at every retry.

#[derive(Default)]
pub struct LogOnce(Option<String>);

impl LogOnce {
    /// Records `text`, and returns whether it differs from the last message.
    pub fn is_new(&mut self, text: &str) -> bool {
        self.0.replace(text.to_owned()).is_none_or(|last| last != text)
    }

    /// Forgets the last message, and returns whether there was one.
    pub fn reset(&mut self) -> bool {
        self.0.take().is_some()
    }
}
