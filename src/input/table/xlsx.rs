//! The first visible sheet of an Excel workbook that holds a table.

use std::io::{Read, Seek};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Style, Xlsx, XlsxError};

use super::{Grid, Record, Table};
use crate::input::archive::Archive;
use crate::input::error::{Fault, Problem};
use crate::input::source::catching_panics;
use crate::input::text::Bytes;

const FORMAT: &str = "xlsx";
const RECORDS_AHEAD: usize = 8;
const NOTES_MAX: usize = 5;

type Sent = Result<Record, Fault>;

/// calamine's streaming reader borrows its workbook, so both live on a thread of their own, which
/// ends when the table is dropped.
pub fn xlsx(name: &str, bytes: Bytes) -> Result<Table, Fault> {
    let Archive { zip, bytes } = Archive::open(FORMAT, bytes)?;
    let (sender, records) = mpsc::sync_channel(RECORDS_AHEAD);
    let owned_name = name.to_owned();
    thread::Builder::new().name(FORMAT.into()).spawn(move || {
        let read = catching_panics(|| read_workbook(&owned_name, zip.into_inner(), &sender));
        read.or_else(|fault| sender.send(Err(fault)))
    })?;
    Table::new(name, Box::new(Sheet { records, bytes }))
}

struct Sheet {
    records: Receiver<Sent>,
    bytes: u64,
}

impl Grid for Sheet {
    fn read(&mut self, record: &mut Record) -> Result<bool, Fault> {
        let Ok(next) = self.records.recv() else { return Ok(false) };
        *record = next?;
        Ok(true)
    }

    fn input_bytes(&self) -> u64 {
        self.bytes
    }
}

fn read_workbook(
    name: &str,
    file: impl Read + Seek,
    sender: &SyncSender<Sent>,
) -> Result<(), Fault> {
    let mut workbook = Xlsx::new(file).map_err(damaged)?;
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| {
        sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible
    });
    let mut best: Option<(Content, &str)> = None;
    for sheet in &sheets {
        let content = content(&mut workbook, &sheet.name)?;
        if best.is_none_or(|(best, _)| content > best) {
            best = Some((content, &sheet.name));
        }
        if content == Content::Table {
            break;
        }
    }
    let (_, sheet) = best.ok_or(Problem::Empty)?;
    if sheets.len() > 1 {
        tracing::warn!("{name}: reading only the sheet `{sheet}`");
    }
    read_sheet(&mut workbook, sheet, |record| sender.send(Ok(record)).is_ok())
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Content {
    Nothing,
    /// A few single cells, as on a cover sheet.
    Notes,
    Table,
}

fn content(workbook: &mut Xlsx<impl Read + Seek>, sheet: &str) -> Result<Content, Fault> {
    let (mut content, mut records) = (Content::Nothing, 0);
    read_sheet(workbook, sheet, |record| {
        records += 1;
        let is_table = records > NOTES_MAX || (records > 1 && record.filled().count() > 1);
        content = if is_table { Content::Table } else { Content::Notes };
        !is_table
    })?;
    Ok(content)
}

/// Gives `emit` each record that is not blank, until it returns false.
fn read_sheet(
    workbook: &mut Xlsx<impl Read + Seek>,
    sheet: &str,
    mut emit: impl FnMut(Record) -> bool,
) -> Result<(), Fault> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let mut record = Record::default();
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
        let text = cell_text(cell.get_value(), cells.styles().get(style));
        if text.is_empty() {
            continue;
        }
        let (row, column) = cell.get_position();
        let line = u64::from(row) + 1;
        if line != record.line {
            let full = std::mem::replace(&mut record, Record { line, ..Record::default() });
            if !full.is_blank() && !emit(full) {
                return Ok(());
            }
        }
        if (column as usize) < record.ends.len() {
            return Err(Problem::damaged(FORMAT, "its cells are out of order").at(line));
        }
        (record.ends.len()..column as usize).try_for_each(|_| record.push(""))?;
        record.push(&text)?;
    }
    if !record.is_blank() {
        emit(record);
    }
    Ok(())
}

fn cell_text(value: &DataRef, style: Option<&Style>) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::Bool(value) => value.to_string().to_uppercase(),
        DataRef::Error(error) => error.to_string(),
        DataRef::Int(number) => number_text(*number as f64, style),
        DataRef::Float(number) => number_text(*number, style),
        DataRef::DateTime(moment) => time_text(moment),
    }
}

fn number_text(number: f64, style: Option<&Style>) -> String {
    // Excel shows 15 digits, which hides that its 0.1 + 0.2 is 0.30000000000000004.
    let number = if number.fract() == 0.0 {
        number
    } else {
        format!("{number:.14e}").parse().unwrap_or(number)
    };
    // A format such as `00000` is how a postcode keeps its leading zeros.
    let format = style.and_then(|style| style.number_format.as_ref());
    let zeros =
        format.map(|format| &format.format_code).filter(|code| code.bytes().all(|c| c == b'0'));
    format!("{number:0width$}", width = zeros.map_or(0, |zeros| zeros.len().min(32)))
}

/// ISO 8601, since the sheet's own format may be ambiguous.
fn time_text(moment: &ExcelDateTime) -> String {
    let days = moment.as_f64();
    if moment.is_duration() || days < 1.0 {
        let seconds = (days.abs() * 86_400.0).round() as u64;
        let sign = if days < 0.0 { "-" } else { "" };
        return format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    if days.fract() == 0.0 { date } else { format!("{date} {hour:02}:{minute:02}:{second:02}") }
}

fn damaged(error: XlsxError) -> Problem {
    Problem::damaged(FORMAT, error)
}
