//! Finds the damaged counts in Parquet's pages. The library makes room for whatever a page claims
//! to hold, and a failure to allocate cannot be caught.

use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::errors::ParquetError;
use parquet::file::reader::RowGroupReader;
use parquet::schema::types::ColumnDescriptor;

/// The lengths of this many texts take as much memory as the largest column may.
const MAX_LENGTHS: usize = 1 << 28;

pub(super) fn check(group: &dyn RowGroupReader) -> Result<(), ParquetError> {
    for (index, column) in group.metadata().columns().iter().enumerate() {
        for page in group.get_column_page_reader(index)? {
            if claims_too_much(&page?, column.column_descr()) == Some(true) {
                let name = column.column_path().string();
                return Err(ParquetError::General(format!("the column `{name}` is damaged")));
            }
        }
    }
    Ok(())
}

/// `None` where the page ends early, which the library finds by itself.
fn claims_too_much(page: &Page, column: &ColumnDescriptor) -> Option<bool> {
    let count = page.num_values() as usize;
    let lists_of_lengths = match page.encoding() {
        // Only booleans take less than a byte each.
        _ if page.is_dictionary_page() => return Some(count > page.buffer().len().max(2)),
        Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
        Encoding::DELTA_BYTE_ARRAY => 2,
        _ => return Some(false),
    };
    let mut rest = after_levels(page, column)?;
    for _ in 0..lists_of_lengths {
        let (block, parts, lengths) = (number(&mut rest)?, number(&mut rest)?, number(&mut rest)?);
        if lengths > count.min(MAX_LENGTHS) {
            return Some(true);
        }
        // The first length stands alone. Each block then has its least step, and its parts' widths.
        number(&mut rest)?;
        let (mut left, in_part) = (lengths.saturating_sub(1), block.checked_div(parts)?);
        while left > 0 {
            number(&mut rest)?;
            for width in rest.split_off(..parts)? {
                if left > 0 {
                    rest.split_off(..in_part.checked_mul(usize::from(*width))? / 8)?;
                    left = left.saturating_sub(in_part);
                }
            }
        }
    }
    Some(false)
}

/// A page's values, which follow its levels of repetition and of definition.
fn after_levels<'a>(page: &'a Page, column: &ColumnDescriptor) -> Option<&'a [u8]> {
    let mut rest = &page.buffer()[..];
    match *page {
        Page::DataPage { num_values, rep_level_encoding, def_level_encoding, .. } => {
            let levels = [
                (column.max_rep_level(), rep_level_encoding),
                (column.max_def_level(), def_level_encoding),
            ];
            for (most, encoding) in levels.into_iter().filter(|(most, _)| *most > 0) {
                let bytes = match encoding {
                    Encoding::RLE => {
                        u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) as usize
                    }
                    _ => (num_values as usize * (most.ilog2() as usize + 1)).div_ceil(8),
                };
                rest.split_off(..bytes)?;
            }
            Some(rest)
        }
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            rest.get(rep_levels_byte_len as usize + def_levels_byte_len as usize..)
        }
        Page::DictionaryPage { .. } => None,
    }
}

/// Takes a number that is written seven bits at a time.
fn number(rest: &mut &[u8]) -> Option<usize> {
    let bytes = rest.split_off(..=rest.iter().position(|byte| byte & 0x80 == 0)?)?;
    Some(bytes.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f)))
}
