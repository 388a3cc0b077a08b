//! Keeps keys out of messages, even when a provider echoes them.

/// Shorter keys are placeholders for servers that want none; hiding them would garble messages.
const SECRET_BYTES_MIN: usize = 5;

#[derive(Clone)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let real = secrets.into_iter().filter(|secret| secret.len() >= SECRET_BYTES_MIN);
        // Keys in base64 hold slashes, which some JSON writers escape.
        Self(real.flat_map(|secret| [secret.to_owned(), secret.replace('/', r"\/")]).collect())
    }

    pub fn hide(&self, text: String) -> String {
        self.0.iter().fold(text, |text, secret| text.replace(secret, "[key]"))
    }
}
