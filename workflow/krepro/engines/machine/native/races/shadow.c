// Shadow memory: a cell for each unit of the writable memory that a launch has touched.
//
// A region's shadow is a directory of spans, and a span is a table of pages. Each exists only once it is
// touched. A page's units are as large as its accesses allow, so every access covers whole units.

enum { PAGE_BITS = 10, SPAN_BITS = 20, LARGEST_UNIT_BITS = 4 };

typedef const struct History *Cell;

typedef struct {
  u32 unit_bits;
  Cell cells[];
} Page;

typedef struct { Page *pages[1 << (SPAN_BITS - PAGE_BITS)]; } Span;

static Span ***directories;  // for each region

// Returns a page with smaller units than `old`, which may be null, and with the same contents.
static Page *finer_page(const Page *old, u32 unit_bits) {
  u32 count = 1 << (PAGE_BITS - unit_bits);
  Page *page = allocate(sizeof *page + count * sizeof(Cell));
  page->unit_bits = unit_bits;
  if (old)
    for (u32 n = 0; n < count; n++) page->cells[n] = old->cells[n >> (old->unit_bits - unit_bits)];
  return page;
}

// Returns the page for an offset in a region, with units of at most 2^unit_bits bytes.
INLINE Page *page_at(u64 region, u64 offset, u32 unit_bits) {
  if (!directories) directories = allocate(dispatch->region_count * sizeof *directories);
  Span ***directory = &directories[region];
  if (!*directory) *directory = allocate(((dispatch->regions[region].size >> SPAN_BITS) + 1) * sizeof(Span *));
  Span **span = &(*directory)[offset >> SPAN_BITS];
  if (!*span) *span = allocate(sizeof **span);
  Page **page = &(*span)->pages[unsigned_field(offset, PAGE_BITS, SPAN_BITS - PAGE_BITS)];
  if (!*page || (*page)->unit_bits > unit_bits) *page = finer_page(*page, unit_bits);
  return *page;
}

static Cell *cell_at(Page *page, u64 offset) { return &page->cells[offset % (1 << PAGE_BITS) >> page->unit_bits]; }
