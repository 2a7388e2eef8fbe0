create table if not exists orders (id bigint primary key, product text not null);
create table if not exists parcel (code text primary key, order_id bigint not null references orders);
