create table customer (id integer primary key, name text, city text, email text);
create table product (id integer primary key, name text, category text, price real, stock integer);
create table sale (customer_id integer references customer (id),
                   product_id integer references product (id), quantity integer, year integer);

insert into customer values
  (1, 'Grace Kim', 'Denver', 'grace@example.com'), (2, 'Luis Vega', 'Austin', 'luis@example.org'),
  (3, 'Dana Fox', 'Denver', null), (4, 'Peter Novak', 'Seattle', 'peter@example.com'),
  (5, 'Zoe Adams', 'Chicago', 'zoe@example.org');
insert into product values
  (1, 'kettle', 'kitchen', 34.5, 12), (2, 'frying pan', 'kitchen', 27, 0),
  (3, 'desk lamp', 'office', 45, 30), (4, 'stapler', 'office', 8.5, 140),
  (5, 'spade', 'garden', 22, 4), (6, 'lawn mower', 'garden', 260, 2), (7, 'kite', 'toys', 15, 55),
  (8, 'desk chair', 'office', 129, 9);
insert into sale values
  (1, 1, 1, 2021), (1, 4, 12, 2022), (2, 3, 2, 2022), (2, 1, 3, 2023), (3, 6, 1, 2023),
  (1, 3, 1, 2023), (4, 4, 25, 2021), (4, 7, 4, 2022), (3, 1, 2, 2022);
