CREATE TABLE IF NOT EXISTS invoices (
  -- The request key. A serial ID could be given out again after a restore of the database.
  id          uuid PRIMARY KEY DEFAULT gen_random_uuid(),
  tenant      text NOT NULL,
  customer    text NOT NULL,
  date        date NOT NULL DEFAULT current_date,
  -- Null while the invoice is a draft.
  number      text,
  -- Set when the invoice is abandoned. Once the ledger knows that too, voided is true.
  void_reason text,
  voided      boolean NOT NULL DEFAULT false,
  UNIQUE (tenant, number)
);

CREATE INDEX IF NOT EXISTS unfinished_invoices ON invoices (date)
  WHERE number IS NULL OR void_reason IS NOT NULL AND NOT voided;
