//! Reads files as people save them: UTF-8, UTF-16 with a byte-order mark or Windows-1252, with any line ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;
use eolify::{IoExt, LF};

pub const MAX_LINE_SIZE: u64 = 4 << 20;
/// How much of a file chardetng sees. Settings files are no larger.
const ENCODING_SAMPLE_SIZE: u64 = 4 << 20;
/// chardetng takes its hint as a top-level domain. This one makes it expect Windows-1252.
const WESTERN_HINT: &[u8] = b"fr";
const GZIP_MARK: &[u8] = b"\x1f\x8b";

/// The input as UTF-8 with line feeds. All text that truetail reads comes through here.
pub fn decode(mut input: impl Read) -> io::Result<impl Read> {
    let mut sample = Vec::new();
    input.by_ref().take(ENCODING_SAMPLE_SIZE).read_to_end(&mut sample)?;
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, false);
    let decoded = DecodeReaderBytesBuilder::new()
        .encoding(Some(detector.guess(Some(WESTERN_HINT), Utf8Detection::Allow)))
        .bom_override(true)
        .build(Cursor::new(sample).chain(input));
    Ok(LF::wrap_reader(decoded))
}

/// Unpacks the input if it is gzipped.
pub fn unpack<'a>(input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut input = BufReader::new(input);
    if input.fill_buf()?.starts_with(GZIP_MARK) {
        return Ok(Box::new(flate2::bufread::MultiGzDecoder::new(input)));
    }
    Ok(Box::new(input))
}

pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{} is larger than the limit of {}",
        path.display(),
        ByteSize(limit)
    );
    Ok(bytes)
}

pub fn read_file(path: &Path, limit: u64) -> Result<String> {
    let text = io::read_to_string(decode(&read_bytes(path, limit)?[..])?)?;
    ensure!(
        !text.contains('\0'),
        "{} is not text, or is UTF-16 without its mark; save it as UTF-8",
        path.display()
    );
    Ok(text)
}

/// The lines of decoded text that are not blank, trimmed, and with their numbers.
pub fn lines(mut input: impl BufRead) -> impl Iterator<Item = Result<(u64, String)>> {
    let mut line = String::new();
    let mut number = 0;
    let mut next = move || loop {
        line.clear();
        number += 1;
        let mut limited = input.by_ref().take(MAX_LINE_SIZE);
        let read = limited.read_line(&mut line);
        ensure!(limited.limit() > 0, "line {number} is longer than the limit of {}", ByteSize(MAX_LINE_SIZE));
        if read? == 0 {
            return Ok(None);
        }
        // Files that were joined keep each one's byte-order mark.
        let text = line.trim().trim_start_matches('\u{feff}');
        if !text.is_empty() {
            return Ok(Some((number, text.to_owned())));
        }
    };
    std::iter::from_fn(move || next().transpose())
}

/// Whether a file could be made there, as far as its path tells.
pub fn has_folder(path: &Path) -> bool {
    path.with_file_name(".").is_dir()
}

#[cfg(test)]
mod tests {
    use encoding_rs::WINDOWS_1252;

    use super::*;

    #[test]
    fn text_reads_the_same_in_each_encoding() {
        let words = "é café µs 950µs (µs) Größe Übersicht año niño São coração façade Århus søk smörgås naïve città \
            € £5 20°C – “a” ‘b’ … × ± ² ½ © « » Ñ ÿ Œuvre 1\u{a0}234,5 réseau-privé ÉTÉ Île Straße";
        for word in words.split(' ') {
            for text in [format!("name = \"{word}\"\n"), format!("# {word}\n"), format!("time,{word}\n1,2\n")]
            {
                let windows = text.replace('\n', "\r\n");
                let marked = format!("\u{feff}{windows}");
                for bytes in [
                    text.clone().into_bytes(),
                    text.replace('\n', "\r").into_bytes(),
                    marked.clone().into_bytes(),
                    marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                    marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
                    WINDOWS_1252.encode(&windows).0.into_owned(),
                ] {
                    let read = io::read_to_string(decode(&bytes[..]).unwrap()).unwrap();
                    assert_eq!(read, text, "{}", bytes.escape_ascii());
                }
            }
        }
    }
}
