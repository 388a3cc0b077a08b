//! `--flow FILE`: a TOML file of steps, with the files that they name read in.

use std::path::Path;

use serde_json::{Map, Value};

use crate::engine::steps_from_toml;
use crate::input::read_text_file;

/// The steps as the HTTP API takes them.
pub fn read(path: &str) -> Result<Map<String, Value>, String> {
    let mut steps = steps_from_toml(&read_text_file(path.as_ref())?)?;
    let folder = Path::new(path).parent().unwrap_or(Path::new(""));
    for (name, step) in &mut steps {
        if let Value::Object(step) = step {
            inline_files(step, folder).map_err(|error| format!("step `{name}`: {error}"))?;
        }
    }
    Ok(steps)
}

/// File names are relative to the flow's own `folder`.
fn inline_files(step: &mut Map<String, Value>, folder: &Path) -> Result<(), String> {
    let read =
        |name: &str| template_file(folder.join(name)).map_err(|error| format!("{name}: {error}"));
    for (field, file_field) in [("prompt", "prompt_file"), ("system", "system_file")] {
        let Some(file) = step.shift_remove(file_field) else { continue };
        let file = file.as_str().ok_or_else(|| format!("`{file_field}` must be a file's name"))?;
        if step.insert(field.into(), read(file)?.into()).is_some() {
            return Err(format!("give `{field}` or `{file_field}`, not both"));
        }
    }
    if let Some(schema) = step.get_mut("schema")
        && let Some(name) = schema.as_str()
    {
        *schema = serde_json::from_str(&read(name)?)
            .map_err(|error| format!("{name} is not JSON: {error}"))?;
    }
    Ok(())
}

/// Reads a template, ignoring the line endings and the final newline that an editor adds.
pub fn template_file(path: impl AsRef<Path>) -> Result<String, String> {
    let text = read_text_file(path.as_ref())?.replace("\r\n", "\n");
    if text.trim().is_empty() {
        return Err("the file is empty; write the prompt in it".into());
    }
    Ok(text.trim_end_matches('\n').to_owned())
}
