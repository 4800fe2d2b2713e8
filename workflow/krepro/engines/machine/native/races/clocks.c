// Vector clocks for launches of any number of waves.
//
// Most clocks are never read, such as those that atomic additions leave with their sums. So a clock is
// only a term that says how to compute it. Its value is a tree with a leaf for each known wave. A tree
// never changes and shares its nodes with those that it was made from, so a join costs only as much
// as the two clocks differ.

enum { BRANCH_BITS = 2, BRANCHES = 1 << BRANCH_BITS, PROGRESS_WORDS = sizeof(Progress) / sizeof(u32) };

typedef union Tree {
  const union Tree *branches[BRANCHES];
  Progress progress;  // at the height 0
  u32 words[PROGRESS_WORDS];
} Tree;

typedef struct { u32 workgroup, wave; } WaveId;

// The last two raise the progress of a wave's peers, which are the other waves of its workgroup.
enum TermKind { ONE_WAVE, JOINED, PEERS_COMPLETED, PEERS_WRITTEN_BACK };

struct Term {
  const Tree *tree;  // or null, until the clock is read
  union {
    struct { Clock first, second; };
    const Tree *leaf;  // of ONE_WAVE
  };
  Clock needed_by;  // while it is being computed
  WaveId id;
  enum TermKind kind;
};

static u32 tree_height;

static WaveId id_of(const Wave *wave) { return (WaveId){wave->workgroup->number, wave->number}; }

static u32 branch_to(WaveId id, u32 height) {
  u64 number = (u64)id.workgroup * waves_per_workgroup() + id.wave;
  return unsigned_field(number, BRANCH_BITS * (height - 1), BRANCH_BITS);
}

static void start_clocks(void) {
  u64 waves = (u64)dispatch->workgroup_count * waves_per_workgroup();
  for (tree_height = 0; waves > 1ul << BRANCH_BITS * tree_height;) tree_height++;
}

// ---- Trees

static const Tree *tree_with_leaf(WaveId id, const Tree *leaf) {
  const Tree *tree = leaf;
  for (u32 height = 1; height <= tree_height; height++) {
    Tree *parent = allocate(sizeof *parent);
    parent->branches[branch_to(id, height)] = tree;
    tree = parent;
  }
  return tree;
}

static const Progress *progress_in_tree(const Tree *tree, WaveId id) {
  static const Progress none;
  for (u32 height = tree_height; tree && height; height--) tree = tree->branches[branch_to(id, height)];
  return tree ? &tree->progress : &none;
}

// Returns the tree with the greater of each two numbers. That is one of the two trees, if possible.
static const Tree *join_trees(const Tree *first, const Tree *second, u32 height) {
  if (!first) return second;
  if (!second || first == second) return first;
  Tree joined;
  if (height)
    for (u32 n = 0; n < BRANCHES; n++)
      joined.branches[n] = join_trees(first->branches[n], second->branches[n], height - 1);
  else
    for (u32 n = 0; n < PROGRESS_WORDS; n++) joined.words[n] = MAX(first->words[n], second->words[n]);
  u64 size = height ? sizeof joined.branches : sizeof joined.words;
  if (!memcmp(&joined, first, size)) return first;
  return memcmp(&joined, second, size) ? KEEP(joined) : second;
}

static const Tree *raise_peers(const Tree *tree, WaveId self, bool writes_back) {
  for (WaveId peer = {self.workgroup, 0}; peer.wave < waves_per_workgroup(); peer.wave++) {
    u32 issued = progress_in_tree(tree, peer)->issued;
    if (peer.wave == self.wave || !issued) continue;
    Tree raised = {.progress = {.completed = has_rule(WORKGROUP_NEEDS_WAIT) ? 0 : issued,
                                .written_back = writes_back ? issued : 0}};
    tree = join_trees(tree, tree_with_leaf(peer, KEEP(raised)), tree_height);
  }
  return tree;
}

// ---- Terms

static Clock clock_of_wave(const Wave *wave, Progress progress) {
  Tree leaf = {.progress = progress};
  struct Term term = {.kind = ONE_WAVE, .id = id_of(wave), .leaf = KEEP(leaf)};
  return KEEP(term);
}

static Clock join(Clock first, Clock second) {
  if (!first) return second;
  if (!second || first == second) return first;
  return KEEP((struct Term){.kind = JOINED, .first = first, .second = second});
}

static Clock with_raised_peers(enum TermKind kind, Clock clock, const Wave *wave) {
  return clock ? KEEP((struct Term){.kind = kind, .first = clock, .id = id_of(wave)}) : nullptr;
}

// Returns an operand of a term that has no tree yet, or null.
static Clock missing_operand(Clock term) {
  if (term->kind == ONE_WAVE) return nullptr;
  if (!term->first->tree) return term->first;
  return term->kind == JOINED && !term->second->tree ? term->second : nullptr;
}

static const Tree *compute_tree(Clock term) {
  if (term->kind == ONE_WAVE) return tree_with_leaf(term->id, term->leaf);
  if (term->kind == JOINED) return join_trees(term->first->tree, term->second->tree, tree_height);
  return raise_peers(term->first->tree, term->id, term->kind == PEERS_WRITTEN_BACK);
}

// Returns what a clock knows of a wave.
static const Progress *progress_in(Clock clock, WaveId id) {
  // A chain of terms can be as long as the launch, which is too long for recursion.
  for (Clock term = clock; clock && !clock->tree;) {
    Clock operand = missing_operand(term);
    if (operand) {
      operand->needed_by = term;
      term = operand;
    } else {
      term->tree = compute_tree(term);
      term = term->needed_by;
    }
  }
  return progress_in_tree(clock ? clock->tree : nullptr, id);
}
