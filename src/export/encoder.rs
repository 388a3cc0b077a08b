//! What every output format implements.

use std::io::{self, Write};

use serde::Serialize;

use crate::engine::{Delta, ResultView};

pub type Out<'a> = dyn Write + Send + 'a;

/// Turns results into the bytes of one format. Its methods may block.
pub trait Encoder: Send {
    fn encode(&mut self, result: ResultView, out: &mut Out) -> io::Result<()>;

    /// Shows part of an answer that is still being generated, if the format can.
    fn preview(&mut self, _delta: &Delta, _out: &mut Out) -> io::Result<()> {
        Ok(())
    }

    fn finish(&mut self, _out: &mut Out) -> io::Result<()> {
        Ok(())
    }
}

/// Writes each result as a `T`, on one line.
pub struct JsonLines<T>(pub fn(ResultView) -> T);

impl<T: Serialize> Encoder for JsonLines<T> {
    fn encode(&mut self, result: ResultView, out: &mut Out) -> io::Result<()> {
        // Room for a usual row with its answer, so that the line seldom has to grow.
        let mut line = Vec::with_capacity(8192);
        serde_json::to_writer(&mut line, &self.0(result))?;
        line.push(b'\n');
        out.write_all(&line)
    }
}
